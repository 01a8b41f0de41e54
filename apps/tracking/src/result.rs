//! The tracks and vertices of an event.

use crate::Species;
use crate::event::split_lists;
use crate::vector::{dot, moved};

/// Bits of [`TrackFit::flags`]. A sound fit has none.
pub mod flags {
    /// There is no field, or the curvature is smaller than its error.
    pub const MOMENTUM_UNMEASURED: u32 = 1;
    /// The χ² is far too large even without outliers.
    pub const POOR_CHI2: u32 = 2;
    /// Repeated fits did not settle on one result.
    pub const NOT_CONVERGED: u32 = 4;
    /// Its strips have only two directions and its event has other tracks, so its x and y may be of two particles.
    pub const AMBIGUOUS: u32 = 8;
}

/// Bits of [`Remarks::flags`]: what was left out of an event that was reconstructed, or was unusual in it.
pub mod event_flags {
    /// Hits far from their layer or module were dropped.
    pub const STRAY_HITS: u32 = 1;
    /// Hits at the very place of another were dropped.
    pub const REPEATED_HITS: u32 = 2;
    /// Some hits had too many neighbours to make all their seeds.
    pub const SEEDING_LIMIT: u32 = 4;
    /// A candidate met too many hits in a layer, or took too many steps.
    pub const FOLLOWING_LIMIT: u32 = 8;
    /// A given hit list was too long to fit.
    pub const LONG_HIT_LIST: u32 = 16;
    /// A track had too many primary vertices nearby to be tried on all.
    pub const VERTEX_LIMIT: u32 = 32;
    /// There were too many displaced tracks to pair them all.
    pub const V0_LIMIT: u32 = 64;
    /// The tracks meet away from the beam of the other events, so the event has a beam position of its own.
    pub const OWN_BEAM: u32 = 128;

    /// Each flag, its name in a summary's JSON, and words that fit after "events".
    pub const ALL: [(u32, &str, &str); 8] = [
        (STRAY_HITS, "stray_hits", "with stray hits, which were dropped"),
        (REPEATED_HITS, "repeated_hits", "with repeated hits, which were dropped"),
        (SEEDING_LIMIT, "seeding_limit", "with hits too dense in places to make every seed"),
        (FOLLOWING_LIMIT, "following_limit", "with hits too dense in places to follow every candidate"),
        (LONG_HIT_LIST, "long_hit_list", "with a hit list too long to fit"),
        (VERTEX_LIMIT, "vertex_limit", "with too many vertices to try each track on all"),
        (V0_LIMIT, "v0_limit", "with too many displaced tracks to pair them all"),
        (
            OWN_BEAM,
            "own_beam",
            "whose tracks meet away from the beam, and which got a beam position of their own",
        ),
    ];
}

/// How the work on an event went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Remarks {
    /// One of [`crate::status`]. An event that failed has no tracks.
    pub status: u32,
    /// Its [`event_flags`].
    pub flags: u32,
    /// How many of its hits were stray or repeated.
    pub dropped_hits: u32,
}

impl Remarks {
    /// Those of an event that failed.
    pub fn failed(status: u32) -> Self {
        Self { status, ..Self::default() }
    }

    pub(crate) fn drop_hits(&mut self, count: usize, flag: u32) {
        self.dropped_hits += count as u32;
        self.flags |= if count > 0 { flag } else { 0 };
    }
}

/// The tracks and vertices of one event.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecoEvent {
    /// The raw event's id.
    pub id: u64,
    /// Whether it failed, and what was left out of it.
    pub remarks: Remarks,
    /// The centre of the beam that its vertices rest on, in mm.
    pub beam: [f64; 3],
    /// Its tracks.
    pub tracks: Vec<TrackFit>,
    /// For each track in turn, its fit as each of [`crate::Hypotheses::others`].
    pub refits: Vec<TrackFit>,
    /// The length of each track's hit list.
    pub hit_counts: Vec<u32>,
    /// Those lists, one after another and each along its flight, as the input's hit ids.
    pub hit_ids: Vec<u64>,
    /// How many of its hits are on at least one track.
    pub hits_on_tracks: u32,
    /// If asked for, for each of `hit_ids`: the unbiased residuals in u and v, then their errors.
    pub residuals: Vec<[f32; 4]>,
    /// For each track in turn, where it crosses each of [`crate::Detector::duts`].
    pub dut_crossings: Vec<DutCrossing>,
    /// Its primary vertices, by ascending z.
    pub vertices: Vec<Vertex>,
    /// Its displaced pairs.
    pub v0s: Vec<V0>,
}

impl RecoEvent {
    /// The result of an event that failed with this status.
    pub fn failed(id: u64, status: u32) -> Self {
        Self { id, remarks: Remarks::failed(status), ..Self::default() }
    }

    /// The hit ids of each track.
    pub fn track_hits(&self) -> impl Iterator<Item = &[u64]> {
        split_lists(&self.hit_ids, &self.hit_counts)
    }
}

/// A track fitted as one kind of particle.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TrackFit {
    /// Its parameters in a detector of cylinders and discs. Among planes they derive from `plane`.
    pub perigee: Perigee,
    /// Its parameters in a detector of planes.
    pub plane: Option<PlaneState>,
    /// The lower triangle of their covariance, row by row: that of `plane` if there is one.
    pub covariance: [f64; 15],
    /// The fit's χ².
    pub chi2: f64,
    /// The measured coordinates less the fitted parameters.
    pub ndf: i32,
    /// Its [`flags`].
    pub flags: u32,
}

impl TrackFit {
    /// What stands for a further hypothesis under which the hits give no track.
    pub(crate) const FAILED: Self = Self {
        perigee: Perigee { d0: f64::NAN, z0: f64::NAN, phi: f64::NAN, theta: f64::NAN, qop: f64::NAN },
        plane: None,
        covariance: [f64::NAN; 15],
        chi2: f64::NAN,
        ndf: 0,
        flags: flags::NOT_CONVERGED,
    };

    /// The five parameters that the covariance is of.
    pub fn parameters(&self) -> [f64; 5] {
        self.plane.map_or(self.perigee.to_array(), |plane| plane.to_array())
    }

    /// The variances of its [parameters](Self::parameters).
    pub fn variances(&self) -> [f64; 5] {
        [0, 2, 5, 9, 14].map(|place| self.covariance[place])
    }
}

/// A primary vertex.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Vertex {
    /// In mm.
    pub position: [f64; 3],
    /// The lower triangle of its covariance, row by row.
    pub covariance: [f64; 6],
    /// How many tracks belong to it.
    pub tracks: u32,
}

impl Vertex {
    /// The variances of x, y and z.
    pub fn variances(&self) -> [f64; 3] {
        let [xx, _, yy, _, _, zz] = self.covariance;
        [xx, yy, zz]
    }
}

/// Two tracks of opposite charge from one point away from the beam.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct V0 {
    /// The numbers within the event of its positive and its negative track.
    pub tracks: [u32; 2],
    /// Where they meet, in mm.
    pub position: [f64; 3],
    /// Their momenta there, in GeV.
    pub momenta: [[f64; 3]; 2],
    /// The χ² of their meeting, which has one degree of freedom.
    pub chi2: f64,
    /// Its distance from the primary vertex, in units of its error.
    pub flight_significance: f64,
}

impl V0 {
    /// The sum of its daughters' momenta.
    pub fn momentum(&self) -> [f64; 3] {
        moved(self.momenta[0], 1.0, self.momenta[1])
    }

    /// Its mass in GeV as a K0S, which gives π⁺ π⁻.
    pub fn mass(&self) -> f64 {
        self.mass_as(Species::PION, Species::PION)
    }

    /// Its mass as a Λ, which gives p π⁻.
    pub fn mass_lambda(&self) -> f64 {
        self.mass_as(Species::PROTON, Species::PION)
    }

    /// Its mass as an anti-Λ.
    pub fn mass_antilambda(&self) -> f64 {
        self.mass_as(Species::PION, Species::PROTON)
    }

    /// Its mass as a photon that has converted into e⁺ e⁻.
    pub fn mass_photon(&self) -> f64 {
        self.mass_as(Species::ELECTRON, Species::ELECTRON)
    }

    fn mass_as(&self, positive: Species, negative: Species) -> f64 {
        let square = |vector| dot(vector, vector);
        let energy = |momentum, mass: f64| (square(momentum) + mass * mass).sqrt();
        let total = energy(self.momenta[0], positive.mass) + energy(self.momenta[1], negative.mass);
        (total * total - square(self.momentum())).max(0.0).sqrt()
    }
}

/// A track where it crosses the plane at one z.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PlaneState {
    /// In mm.
    pub x: f64,
    /// In mm.
    pub y: f64,
    /// The slope dx/dz.
    pub tx: f64,
    /// The slope dy/dz.
    pub ty: f64,
    /// Charge over momentum, in e/GeV.
    pub qop: f64,
    /// Where the other five hold, in mm.
    pub z: f64,
    /// +1 if the particle flies towards greater z, and −1 if it flies the other way.
    pub direction: i8,
}

impl PlaneState {
    pub(crate) const FAILED: Self = Self {
        x: f64::NAN,
        y: f64::NAN,
        tx: f64::NAN,
        ty: f64::NAN,
        qop: f64::NAN,
        z: f64::NAN,
        direction: 1,
    };
}

/// Where a track crosses the plane of a device under test, which took no part in its fit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DutCrossing {
    /// In mm.
    pub position: [f64; 3],
    /// The same along the plane's u and v, counted from the point that its file has on the z axis.
    pub local: [f64; 2],
    /// The errors of those.
    pub errors: [f64; 2],
    /// Whether the device covers the point.
    pub is_inside: bool,
    /// The id of its nearest hit, however far that is. None if it has no hit in the event.
    pub hit_id: Option<u64>,
    /// That hit less the track, along its u and v; 0 for what is not measured.
    pub residual: [f64; 2],
}

impl DutCrossing {
    /// The names of [`Self::values`] in a result, where `tracks/dut_` comes before them and the layer after.
    pub const NAMES: [&str; 9] = ["x", "y", "z", "u", "v", "sigma_u", "sigma_v", "residual_u", "residual_v"];

    /// Its lengths in mm. The residuals are NaN without a hit.
    pub fn values(&self) -> [f64; 9] {
        let ([x, y, z], [u, v], [sigma_u, sigma_v]) = (self.position, self.local, self.errors);
        let [residual_u, residual_v] = if self.hit_id.is_some() { self.residual } else { [f64::NAN; 2] };
        [x, y, z, u, v, sigma_u, sigma_v, residual_u, residual_v]
    }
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

impl From<[f64; 5]> for Perigee {
    fn from([d0, z0, phi, theta, qop]: [f64; 5]) -> Self {
        Self { d0, z0, phi, theta, qop }
    }
}

impl Perigee {
    /// The transverse momentum reported for a straight track, in GeV.
    pub const MAX_PT: f64 = 1e6;

    /// d0, z0, φ, θ and q/p.
    pub fn to_array(&self) -> [f64; 5] {
        [self.d0, self.z0, self.phi, self.theta, self.qop]
    }

    /// The transverse momentum in GeV, at most [`Self::MAX_PT`].
    pub fn pt(&self) -> f64 {
        (libm::sin(self.theta) / self.qop.abs()).clamp(0.0, Self::MAX_PT)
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
