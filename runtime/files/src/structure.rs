//! Has HDF5 lay out a file, with room for what is then written as plain bytes.

use std::ops::Range;
use std::path::Path;

use hdf5::dataset::{AllocTime, FillTime};
use hdf5::types::{FloatSize, IntSize, TypeDescriptor};
use spidercube_engine::{Bytes, Scalar, Schema};

use crate::attributes::without_locks;
use crate::checksums::{Checksums, PLACE};
use crate::{Attribute, Dataset, Tally, set_text};

/// What a file holds beside its rows.
#[derive(Clone, Debug, Default)]
pub struct Header {
    /// Attributes of the root.
    pub attributes: Vec<(String, Attribute)>,
    /// Datasets of bytes.
    pub attachments: Vec<(String, Vec<u8>)>,
    /// Datasets of numbers, each with its name and shape.
    pub arrays: Vec<(String, Vec<usize>, Array)>,
    /// The sizes of the annexes: bookkeeping that the file holds outside HDF5's tree, so that a
    /// program that lists the datasets sees only its own. A file with any keeps its checksums there too.
    pub annexes: Vec<u64>,
}

/// The numbers of a dataset that is known whole: their type, and their bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Array(pub Scalar, pub Bytes);

/// Gives the room of each dataset and annex, and that of the checksums.
pub(crate) fn lay_out(
    path: &Path,
    schema: &Schema,
    datasets: &[Dataset],
    tally: &Tally,
    header: &Header,
) -> hdf5::Result<(Vec<Range<u64>>, Range<u64>)> {
    let file = without_locks().create(path)?;
    header.attributes.iter().try_for_each(|(name, value)| value.write(&file, name))?;
    for (name, bytes) in &header.attachments {
        write_whole::<u8>(&file, name, &[bytes.len()], bytes)?;
    }
    for (name, shape, Array(scalar, bytes)) in &header.arrays {
        let write = match scalar {
            Scalar::Bool => write_bools,
            Scalar::I8 => write_whole::<i8>,
            Scalar::I16 => write_whole::<i16>,
            Scalar::I32 => write_whole::<i32>,
            Scalar::I64 => write_whole::<i64>,
            Scalar::U8 => write_whole::<u8>,
            Scalar::U16 => write_whole::<u16>,
            Scalar::U32 => write_whole::<u32>,
            Scalar::U64 => write_whole::<u64>,
            Scalar::F32 => write_whole::<f32>,
            Scalar::F64 => write_whole::<f64>,
        };
        write(&file, name, shape, bytes)?;
    }
    let rooms = datasets.iter().map(|Dataset { name, units, source }| {
        let (dataset, room) = make_room(&file, name, source.element(schema), source.shape(schema, tally))?;
        set_text(&dataset, "units", units).map(|()| room)
    });
    let (mut rooms, mut checksums) = (rooms.collect::<hdf5::Result<Vec<_>>>()?, 0..0);
    if !header.annexes.is_empty() {
        // No column has this name. A group that links to itself keeps its room when the name goes.
        const NAME: &str = "-annexes";
        let group = file.create_group(NAME)?;
        group.link_hard(".", "itself")?;
        let bytes =
            header.annexes.iter().sum::<u64>() + Checksums::encoded_len(rooms.len() + header.annexes.len());
        checksums = make_room(&group, "bytes", Scalar::U8, vec![bytes as usize])?.1;
        for bytes in &header.annexes {
            rooms.push(checksums.start..checksums.start + bytes);
            checksums.start += bytes;
        }
        set_text(&file, PLACE, &format!("{} {}", checksums.start, checksums.end))?;
        file.unlink(NAME)?;
    }
    file.flush()?;
    file.close().map(|()| (rooms, checksums))
}

fn write_whole<T: hdf5::H5Type + bytemuck::Pod>(
    file: &hdf5::File,
    name: &str,
    shape: &[usize],
    bytes: &[u8],
) -> hdf5::Result<()> {
    match bytemuck::try_cast_slice(bytes) {
        Ok(numbers) => write_numbers::<T>(file, name, shape, numbers),
        Err(_not_aligned) => write_numbers::<T>(file, name, shape, &bytemuck::pod_collect_to_vec(bytes)),
    }
}

fn write_bools(file: &hdf5::File, name: &str, shape: &[usize], bytes: &[u8]) -> hdf5::Result<()> {
    write_numbers(file, name, shape, &Vec::from_iter(bytes.iter().map(|&byte| byte != 0)))
}

fn write_numbers<T: hdf5::H5Type>(
    file: &hdf5::File,
    name: &str,
    shape: &[usize],
    numbers: &[T],
) -> hdf5::Result<()> {
    let dataset = file.new_dataset::<T>().obj_track_times(false).shape(shape).create(name)?;
    dataset.write_raw(numbers)?;
    set_text(&dataset, "units", "")
}

fn make_room(
    group: &hdf5::Group,
    name: &str,
    scalar: Scalar,
    shape: Vec<usize>,
) -> hdf5::Result<(hdf5::Dataset, Range<u64>)> {
    let bytes = (shape.iter().product::<usize>() * scalar.width()) as u64;
    let builder = group.new_dataset_builder().obj_track_times(false).no_chunk();
    let builder = builder.alloc_time(Some(AllocTime::Early)).fill_time(FillTime::Never);
    let dataset = builder.empty_as(hdf5_type(scalar)).shape(shape).create(name)?;
    let start = dataset.offset().or((bytes == 0).then_some(0)).ok_or("HDF5 gave a dataset no place")?;
    Ok((dataset, start..start + bytes))
}

pub(crate) fn hdf5_type(scalar: Scalar) -> TypeDescriptor {
    let size = IntSize::from_int(scalar.width()).expect("every width is an integer's");
    match scalar {
        Scalar::Bool => TypeDescriptor::Boolean,
        Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64 => TypeDescriptor::Integer(size),
        Scalar::U8 | Scalar::U16 | Scalar::U32 | Scalar::U64 => TypeDescriptor::Unsigned(size),
        Scalar::F32 => TypeDescriptor::Float(FloatSize::U4),
        Scalar::F64 => TypeDescriptor::Float(FloatSize::U8),
    }
}
