//! Events before and after reconstruction, as flat lists that move into tables and files unchanged.

/// The hits of one event.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawEvent {
    /// The input's own number for the event.
    pub id: u64,
    /// The run in which it was taken; 0 if the input names none.
    pub run: u64,
    /// 0, or the [`status`] for which its reader left it without hits.
    pub status: u32,
    /// The input's own number for each hit.
    pub hit_ids: Vec<u64>,
    /// Each hit's layer, counted from 0 in the order of the detector file.
    pub layers: Vec<u32>,
    /// Each hit's module within its layer; 0 on a layer without modules.
    pub modules: Vec<u32>,
    /// x, y and z of each hit, in mm. A one-dimensional hit gives any point of its strip or wire.
    pub positions: Vec<f64>,
    /// The errors in u and v of each hit, in mm. Where it is empty or 0, the layer's resolution holds.
    pub errors: Vec<f32>,
    /// The length of each true particle's hit list. Empty unless the truth was asked for.
    pub true_hit_counts: Vec<u32>,
    /// Those lists, one after another, as hit numbers within the event.
    pub true_hits: Vec<u32>,
}

impl RawEvent {
    /// The number of hits.
    pub fn hit_count(&self) -> usize {
        self.hit_ids.len()
    }

    /// Adds a hit with its layer's resolution, and returns its number within the event.
    pub fn push_hit(&mut self, id: u64, layer: u32, module: u32, position: [f64; 3]) -> u32 {
        self.hit_ids.push(id);
        self.layers.push(layer);
        self.modules.push(module);
        self.positions.extend(position);
        self.hit_ids.len() as u32 - 1
    }

    /// Sets the true hit lists to those of `particles`.
    pub fn set_true_hits(&mut self, particles: &[Particle]) {
        self.true_hit_counts = particles.iter().map(|particle| particle.hits.len() as u32).collect();
        self.true_hits = particles.iter().flat_map(|particle| &particle.hits).copied().collect();
    }
}

/// A true particle. Whatever the input does not tell is NaN, or 0 for a code.
#[derive(Clone, Debug, PartialEq)]
pub struct Particle {
    /// The input's own number for the particle.
    pub id: u64,
    /// Its kind, in the Particle Data Group's numbering.
    pub pdg: i32,
    /// The kind of the particle that decayed into it; 0 for a primary.
    pub parent_pdg: i32,
    /// Its charge, in e.
    pub charge: f64,
    /// Where it was made, in mm.
    pub vertex: [f64; 3],
    /// Its momentum there, in GeV; or at its first hit, if the vertex is unknown.
    pub momentum: [f64; 3],
    /// Its hits, as hit numbers within the event.
    pub hits: Vec<u32>,
}

impl Particle {
    /// A particle of which only the number is known so far.
    pub fn unknown(id: u64) -> Self {
        let unknown = [f64::NAN; 3];
        Self { id, pdg: 0, parent_pdg: 0, charge: f64::NAN, vertex: unknown, momentum: unknown, hits: vec![] }
    }
}

/// Values of [`RecoEvent::status`].
pub mod status {
    /// The event was reconstructed.
    pub const OK: u32 = 0;
    /// A position or an error is NaN or infinite, or an error, an id or the run is negative.
    pub const BAD_NUMBER: u32 = 1;
    /// A hit names a layer or module that the detector lacks.
    pub const UNKNOWN_SURFACE: u32 = 2;
    /// A hit lies far from the layer or module that it names.
    pub const OFF_SURFACE: u32 = 3;
    /// The event has more hits than the limit, or over ten times that many true particles or true hits.
    pub const TOO_MANY_HITS: u32 = 4;
    /// The event's lists differ in length, or a true hit list names a hit that does not exist.
    pub const INCONSISTENT: u32 = 5;
    /// The hits lie so densely that tracks cannot be told from chance.
    pub const TOO_DENSE: u32 = 6;
    /// The event crashed its rank or overran its time limit.
    pub const SET_ASIDE: u32 = 7;
    /// No calibration covers the event.
    pub const NO_CALIBRATION: u32 = 8;
    /// The event lies in a damaged part of its file.
    pub const UNREADABLE: u32 = 9;

    /// Says what a status means, in words that fit after "events".
    pub fn describe(status: u32) -> &'static str {
        match status {
            OK => "reconstructed",
            BAD_NUMBER => "with a position, error or id that is not a valid number",
            UNKNOWN_SURFACE => "with a hit on a layer or module that the detector lacks",
            OFF_SURFACE => "with a hit far from its layer or module",
            TOO_MANY_HITS => "past the hit limit",
            INCONSISTENT => "whose lists of hits do not agree",
            TOO_DENSE => "with hits too dense to find tracks in",
            SET_ASIDE => "set aside after a crash or an overrun",
            NO_CALIBRATION => "that no calibration covers",
            UNREADABLE => "that could not be read",
            _ => "with an unknown status",
        }
    }
}

/// Bits of [`RecoEvent::flags`]. A sound fit has none.
pub mod flags {
    /// There is no field, or the curvature is smaller than its error.
    pub const MOMENTUM_UNMEASURED: u32 = 1;
    /// The χ² is far too large even without outliers.
    pub const POOR_CHI2: u32 = 2;
    /// Repeated fits did not settle on one result.
    pub const NOT_CONVERGED: u32 = 4;
}

/// The tracks and vertices of one event.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecoEvent {
    /// The raw event's id.
    pub id: u64,
    /// One of [`status`]. An event that failed has no tracks.
    pub status: u32,
    /// Five values a track: d0, z0, φ, θ and q/p at the perigee, in mm, rad and e/GeV.
    pub parameters: Vec<f64>,
    /// Fifteen values a track: the lower triangle of their covariance, row by row.
    pub covariances: Vec<f64>,
    /// Each track's χ².
    pub chi2: Vec<f64>,
    /// Each track's measured coordinates less its fitted parameters.
    pub ndf: Vec<i32>,
    /// Each track's [`flags`].
    pub flags: Vec<u32>,
    /// The length of each track's hit list.
    pub hit_counts: Vec<u32>,
    /// Those lists, one after another and each inside out, as the input's hit ids.
    pub hit_ids: Vec<u64>,
    /// If asked for, four values for each of `hit_ids`: the unbiased residuals in u and v, then their errors.
    pub residuals: Vec<f32>,
    /// [`Self::VERTEX_VALUES`] a primary vertex: x, y, z and the lower triangle of their covariance.
    pub vertices: Vec<f64>,
    /// How many tracks each primary vertex has.
    pub vertex_track_counts: Vec<u32>,
    /// [`Self::V0_VALUES`] a displaced pair: mass, x, y, z, px, py, pz, χ² and its flight in units of its error.
    pub v0s: Vec<f64>,
    /// Two values a displaced pair: the numbers within the event of its positive and its negative track.
    pub v0_tracks: Vec<u32>,
}

impl RecoEvent {
    /// How many of `vertices` belong to one vertex.
    pub const VERTEX_VALUES: usize = 9;
    /// How many of `v0s` belong to one pair.
    pub const V0_VALUES: usize = 9;

    /// The number of tracks.
    pub fn track_count(&self) -> usize {
        self.chi2.len()
    }

    /// The perigee parameters of each track.
    pub fn perigees(&self) -> impl Iterator<Item = Perigee> + '_ {
        self.parameters.as_chunks().0.iter().map(|&[d0, z0, phi, theta, qop]| Perigee {
            d0,
            z0,
            phi,
            theta,
            qop,
        })
    }

    /// The hit ids of each track.
    pub fn track_hits(&self) -> impl Iterator<Item = &[u64]> {
        split_lists(&self.hit_ids, &self.hit_counts)
    }
}

/// Cuts `values` into consecutive lists of the given lengths, as far as the values last.
pub(crate) fn split_lists<'a, T>(mut values: &'a [T], counts: &'a [u32]) -> impl Iterator<Item = &'a [T]> {
    counts.iter().map_while(move |&count| values.split_off(..count as usize))
}

/// A track where it passes closest to the z axis.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Perigee {
    /// The signed distance from the axis, −x sin φ + y cos φ, in mm.
    pub d0: f64,
    /// The z coordinate, in mm.
    pub z0: f64,
    /// The azimuth of the momentum, in (−π, π].
    pub phi: f64,
    /// The polar angle of the momentum.
    pub theta: f64,
    /// Charge over momentum, in e/GeV.
    pub qop: f64,
}

impl Perigee {
    /// The transverse momentum reported for a straight track, in GeV.
    pub const MAX_PT: f64 = 1e6;

    /// The transverse momentum in GeV, at most [`Self::MAX_PT`].
    pub fn pt(&self) -> f64 {
        (libm::sin(self.theta) / self.qop.abs()).min(Self::MAX_PT)
    }

    /// The pseudorapidity.
    pub fn eta(&self) -> f64 {
        -libm::log(libm::tan(self.theta / 2.0))
    }

    /// +1 or −1, and 0 for a straight track.
    pub fn charge(&self) -> i8 {
        i8::from(self.qop > 0.0) - i8::from(self.qop < 0.0)
    }
}
