//! The normal equations of the sensors' parameters, as floats.

use nalgebra::{Matrix6, Vector6};
use rayon::prelude::*;

use crate::geometry::Geometry;
use crate::sums::{Block, CHI2_ONE, Key, ONE, RESAMPLED_BLOCKS, Sums, scales};

/// The gradients with random signs, from which the errors of modules come.
pub(crate) const RESAMPLES: usize = 6 * RESAMPLED_BLOCKS as usize;
/// A large matrix is multiplied in this many pieces, on any number of threads, so that it gives the same bits.
const PIECES: usize = 8;
const LEAST_PIECE: usize = 4096;

/// `N` vectors side by side, with a row for each parameter.
pub(crate) type Columns<const N: usize> = Vec<[f64; N]>;

/// A change δ of the parameters changes the χ² by 2 gᵀδ + δᵀN δ.
pub(crate) struct Equations {
    /// The blocks of N on and above its diagonal, with their sensors.
    pub blocks: Vec<([u32; 2], Matrix6<f64>)>,
    pub diagonal: Vec<Matrix6<f64>>,
    /// g.
    pub gradient: Columns<1>,
    pub resampled: Columns<RESAMPLES>,
    /// For each sensor, as the [`Key`]s of these names.
    pub sensitivity: Vec<Matrix6<f64>>,
    pub travel: Vec<Matrix6<f64>>,
    pub events: u64,
    pub tracks: u64,
    pub chi2_per_ndf: f64,
}

fn matrix(block: &Block, unit: f64) -> Matrix6<f64> {
    Matrix6::from_row_iterator(block.iter().map(|&sum| sum as f64 / unit))
}

impl Equations {
    pub fn new(sums: &Sums, geometry: &Geometry, tolerance: f64) -> Self {
        let (scales, sensors) = (scales(geometry, tolerance), 0..geometry.sensors.len() as u32);
        let scale = |sensor: u32| scales[geometry.sensors[sensor as usize].layer()];
        let gradients = |sensor, key| matrix(&sums.get(key), scale(sensor) * ONE.sqrt());
        let (mut gradient, mut resampled) = (Vec::new(), Vec::new());
        for sensor in sensors.clone() {
            gradient.extend(gradients(sensor, Key::Gradient(sensor)).row(0).iter().map(|&element| [element]));
            let blocks = Vec::from_iter(
                (0..RESAMPLED_BLOCKS).map(|block| gradients(sensor, Key::Resampled(sensor, block))),
            );
            resampled.extend(
                (0..6).map(|parameter| std::array::from_fn(|at| blocks[at / 6][(at % 6, parameter)])),
            );
        }
        let normal = |[first, second]: [u32; 2], block: &Block| {
            let block = matrix(block, scale(first) * scale(second));
            // Rounding has left a block on the diagonal not quite symmetric.
            if first == second { (block + block.transpose()) / 2.0 } else { block }
        };
        let each =
            |key: fn(u32) -> Key| sensors.clone().map(|sensor| matrix(&sums.get(key(sensor)), ONE)).collect();
        let [events, tracks, chi2, ndf, ..] = sums.get(Key::Totals);
        Self {
            blocks: sums.normal_blocks().map(|(pair, block)| (pair, normal(pair, block))).collect(),
            diagonal: sensors.clone().map(|own| normal([own; 2], &sums.get(Key::Normal(own, own)))).collect(),
            gradient,
            resampled,
            sensitivity: each(Key::Sensitivity),
            travel: each(Key::Travel),
            events: events as u64,
            tracks: tracks as u64,
            chi2_per_ndf: chi2 as f64 / (ndf as f64).max(CHI2_ONE),
        }
    }

    /// A sensor's hits on tracks.
    pub fn hits(&self, sensor: usize) -> f64 {
        self.travel[sensor][(0, 0)]
    }

    /// The same for a whole layer.
    pub fn layer_hits(&self, geometry: &Geometry, layer: usize) -> f64 {
        geometry.sensors_of(layer).map(|sensor| self.hits(sensor)).sum()
    }

    /// N y. Inside `rayon::ThreadPool::install`, it uses that pool's threads.
    pub fn times<const N: usize>(&self, y: &[[f64; N]]) -> Columns<N> {
        let of_piece = |blocks: &[([u32; 2], Matrix6<f64>)]| {
            let mut product = vec![[0.0; N]; y.len()];
            let (y, rows) = (y.as_chunks::<6>().0, product.as_chunks_mut::<6>().0);
            for ([first, second], block) in blocks {
                let (first, second) = (*first as usize, *second as usize);
                add_product(&mut rows[first], block, &y[second]);
                if first != second {
                    add_transposed_product(&mut rows[second], block, &y[first]);
                }
            }
            product
        };
        let length = self.blocks.len().div_ceil(PIECES).max(LEAST_PIECE);
        let pieces: Vec<Columns<N>> = match rayon::current_thread_index() {
            Some(_) => self.blocks.par_chunks(length).map(of_piece).collect(),
            None => self.blocks.chunks(length).map(of_piece).collect(),
        };
        let mut total = vec![[0.0; N]; y.len()];
        for piece in pieces {
            total.iter_mut().zip(&piece).for_each(|(sum, row)| add_scaled(sum, 1.0, row));
        }
        total
    }
}

/// The parameters of some bodies as one column.
pub(crate) fn column(bodies: &[Vector6<f64>]) -> Columns<1> {
    bodies.iter().flatten().map(|&parameter| [parameter]).collect()
}

#[inline(always)]
pub(crate) fn add_scaled<const N: usize>(sum: &mut [f64; N], factor: f64, row: &[f64; N]) {
    sum.iter_mut().zip(row).for_each(|(sum, element)| *sum += factor * element);
}

/// Adds M x.
#[inline(always)]
pub(crate) fn add_product<const N: usize>(sum: &mut [[f64; N]; 6], matrix: &Matrix6<f64>, x: &[[f64; N]; 6]) {
    let mut total = *sum;
    for (column, x) in matrix.data.0.iter().zip(x) {
        total.iter_mut().zip(column).for_each(|(sum, &element)| add_scaled(sum, element, x));
    }
    *sum = total;
}

/// Adds Mᵀx.
#[inline(always)]
pub(crate) fn add_transposed_product<const N: usize>(
    sum: &mut [[f64; N]; 6],
    matrix: &Matrix6<f64>,
    x: &[[f64; N]; 6],
) {
    for (sum, column) in sum.iter_mut().zip(&matrix.data.0) {
        let mut total = *sum;
        column.iter().zip(x).for_each(|(&element, x)| add_scaled(&mut total, element, x));
        *sum = total;
    }
}
