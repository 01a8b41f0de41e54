//! `spidercube import`.

use std::path::{Path, PathBuf};

use spidercube::Failure;
use spidercube_events::Provenance;
use spidercube_events::import::{
    ByVolume, CsvOptions, Destination, DetectorOptions, Imported, import_acts, import_csv, import_detector,
    import_trackml, length_unit,
};
use spidercube_tracking::Detector;

use crate::detector::DetectorChoice;
use crate::output::{Output, shown_as};
use crate::terminal::print;

const DETECTOR_EXAMPLE: &str = "\
Example:
  spidercube import detector detectors.csv --field 2 --resolution 7,8,9=0.015,0.015 --resolution 0.03,1 -o mine.toml";

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Import the measurements that ACTS has written as CSV, with the truth if it is there
    Acts {
        /// The directory that ACTS wrote
        directory: PathBuf,
        /// ACTS's table of surfaces [default: the one in the directory]
        #[arg(long, value_name = "detectors.csv")]
        modules: Option<PathBuf>,
        #[command(flatten)]
        detector: DetectorChoice,
        #[command(flatten)]
        output: Output,
    },
    /// Import the hits of the TrackML challenge, with the truth if it is there
    Trackml {
        /// The directory with the events' files, plain or gzipped
        directory: PathBuf,
        /// The challenge's table of modules
        #[arg(long, value_name = "detectors.csv")]
        modules: PathBuf,
        /// The detector, which supplies the resolutions, the material and the field
        #[arg(long, value_name = "NAME|FILE.toml", default_value = "trackml")]
        detector: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Import a table of hits with the columns event, x, y and z
    ///
    /// It may also have layer, hit_id, sigma_u and sigma_v; and for the truth, particle with its px, py, pz, vx, vy, vz, charge, pdg and parent_pdg.
    #[command(after_help = crate::help::IMPORT_CSV)]
    Csv {
        /// The table, plain or gzipped
        file: PathBuf,
        #[command(flatten)]
        detector: DetectorChoice,
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        reading: Reading,
    },
    /// Make a detector file of the modules in ACTS's or TrackML's detectors.csv
    #[command(after_help = DETECTOR_EXAMPLE, mut_arg("path", shown_as("FILE.toml", "The detector file to write")))]
    Detector {
        /// The table of modules, plain or gzipped
        #[arg(value_name = "detectors.csv")]
        modules: PathBuf,
        /// The constant field along z
        #[arg(long, value_name = "TESLA", allow_negative_numbers = true)]
        field: f64,
        /// The resolution in mm: one number for strips, or two for pixels. Repeat it for different volumes [default: pitch / √12]
        #[arg(long, value_name = "[VOLUMES=]U[,V]")]
        resolution: Vec<ByVolume>,
        /// Each layer's material with its support, as a fraction of X0. Repeat it for different volumes [default: 0.02]
        #[arg(long, value_name = "[VOLUMES=]FRACTION")]
        radiation_lengths: Vec<ByVolume>,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(clap::Args)]
pub struct Reading {
    /// What your file calls a column, as in x=pos_x. Give no name, as in layer=, to ignore a column
    #[arg(long = "column", value_name = "KIND=HEADING", value_delimiter = ',', value_parser = parse_column)]
    columns: Vec<(String, String)>,
    /// The unit of lengths: um, mm, cm or m [default: what a heading says, or mm]
    #[arg(long, value_parser = |name: &str| length_unit(name).ok_or("choose um, mm, cm or m"))]
    unit: Option<f64>,
    /// How far a hit may lie from its layer or module
    #[arg(long, value_name = "MM", default_value_t = CsvOptions::default().tolerance)]
    tolerance: f64,
    /// Leave out and count the hits that lie on no layer, instead of refusing the file
    #[arg(long)]
    skip_unplaced: bool,
    /// What 0 means in the particle column [default: a particle if other rows are marked as noise; otherwise noise,
    /// but if its hits look like a track the file is refused until you choose]
    #[arg(long, value_parser = ["noise", "particle"])]
    zero_is: Option<String>,
}

fn parse_column(text: &str) -> Result<(String, String), &'static str> {
    let (kind, heading) = text.split_once('=').ok_or("write it as KIND=HEADING, such as x=pos_x")?;
    Ok((kind.trim().to_owned(), heading.trim().to_owned()))
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    match arguments {
        Arguments::Acts { directory, modules, detector, output } => {
            // A wrong field would scale every momentum unnoticed, so a built-in detector's is not assumed.
            if detector.file().is_none() && detector.field.is_none() {
                detector.load()?;
                return Err(Failure::bad_input("ACTS's files do not record the field: give --field TESLA"));
            }
            let inputs = Vec::from_iter([&directory].into_iter().chain(&modules));
            import(&inputs, &detector, &output, |detector, to| {
                import_acts(&directory, modules.as_deref(), detector, to)
            })
        }
        Arguments::Trackml { directory, modules, detector, output } => {
            import(&[&directory, &modules], &DetectorChoice::named(detector), &output, |detector, to| {
                import_trackml(&directory, &modules, detector, to)
            })
        }
        Arguments::Csv { file, detector, output, reading } => {
            let Reading { columns, unit, tolerance, skip_unplaced, zero_is } = reading;
            let zero_is_noise = zero_is.map(|meaning| meaning == "noise");
            let options = CsvOptions { columns, unit, tolerance, skip_unplaced, zero_is_noise };
            import(&[&file], &detector, &output, |detector, to| import_csv(&file, detector, &options, to))
        }
        Arguments::Detector { modules, field, resolution, radiation_lengths, output } => {
            spidercube_events::spare_raw_file(&output.path)?;
            let options = DetectorOptions { field, resolutions: resolution, radiation_lengths };
            let (detector, mut notes) = import_detector(&modules, &options, &output.path, output.force)?;
            notes.extend(detector.warnings());
            show(&notes, &modules);
            let (layers, modules) = (detector.layer_count(), detector.module_count());
            print(&format!("{}: {layers} layers, {modules} modules\n", output.path.display()))
        }
    }
}

fn import(
    inputs: &[&PathBuf],
    choice: &DetectorChoice,
    output: &Output,
    importer: impl FnOnce(&Detector, Destination) -> spidercube_events::Result<Imported>,
) -> Result<(), Failure> {
    let inputs: Vec<PathBuf> = inputs.iter().copied().cloned().chain(choice.file()).collect();
    let to = Destination {
        path: &output.path,
        force: output.force,
        provenance: &Provenance::of_this_process(&inputs),
    };
    let Imported { totals, notes } = importer(&choice.load()?, to)?;
    show(&notes, &inputs[0]);
    output.describe(totals)
}

fn show(notes: &[String], input: &Path) {
    for note in notes {
        eprintln!("note: {}: {note}", input.display());
    }
}
