//! Eliminates a track's own parameters from its χ².
//!
//! With the residuals r, their covariance S and their derivatives A by the track's parameters, the least χ² that
//! the track can have is rᵀW r, where W = S⁻¹ − S⁻¹A (AᵀS⁻¹A)⁻¹ AᵀS⁻¹. Sweeping the matrix [[S, A], [Aᵀ, 0]] on all
//! its pivots leaves −W in the place of S: see J. H. Goodnight, Amer. Statist. 33 (1979) 149.

use spidercube_tracking::Trajectory;

/// A track parameter is left out if the others leave it less than this share of its information.
const LEAST_PIVOT: f64 = 1e-11;
/// A coordinate that is further than this many errors from the track of the others is an outlier.
const OUTLIER_PULL: f64 = 4.0;
/// A coordinate whose weight is less than this share of its own is the only one to measure something.
const LEAST_REDUNDANCY: f64 = 1e-9;

/// One track's W, without its outliers.
#[derive(Default)]
pub(crate) struct Weights {
    count: usize,
    /// The lower triangle of a square matrix: the coordinates, the five parameters, and the residuals.
    matrix: Vec<f64>,
    pivot_row: Vec<f64>,
    /// For each coordinate, the weight below which the others say nothing of it.
    floors: Vec<f64>,
    pub ndf: i32,
}

impl Weights {
    /// Says whether the track constrains anything.
    pub fn eliminate(&mut self, Trajectory { coordinates, covariance, .. }: &Trajectory) -> bool {
        let count = coordinates.len();
        (self.count, self.ndf) = (count, count as i32);
        self.matrix.clone_from(covariance);
        for parameter in 0..5 {
            self.matrix.extend(coordinates.iter().map(|coordinate| coordinate.by_track[parameter]));
            self.matrix.extend(std::iter::repeat_n(0.0, parameter + 1));
        }
        self.matrix.extend(coordinates.iter().map(|coordinate| coordinate.residual).chain([0.0; 6]));

        for pivot in 0..count {
            if self.at(pivot, pivot) <= 0.0 {
                return false;
            }
            self.sweep(pivot);
        }
        self.floors.clear();
        for index in 0..count {
            self.floors.push(LEAST_REDUNDANCY * self.weight(index, index));
        }
        let information: [f64; 5] =
            std::array::from_fn(|parameter| self.weight(count + parameter, count + parameter));
        for (pivot, information) in (count..).zip(information) {
            if self.weight(pivot, pivot) > LEAST_PIVOT * information {
                self.sweep(pivot);
                self.ndf -= 1;
            }
        }
        // Sweeping a coordinate back takes it out of the fit.
        while let Some(outlier) = self.worst_outlier() {
            self.sweep(outlier);
            (0..count + 6).for_each(|other| self.matrix[packed(outlier, other)] = 0.0);
            self.ndf -= 1;
        }
        self.ndf > 0 && self.chi2().is_finite()
    }

    fn worst_outlier(&self) -> Option<usize> {
        let pull_squared = |index| self.weighted_residual(index).powi(2) / self.weight(index, index);
        let pulls =
            (0..self.count).filter(|&index| self.is_checked(index)).map(|index| (index, pull_squared(index)));
        let (worst, square) = pulls.max_by(|a, b| a.1.total_cmp(&b.1))?;
        (square > OUTLIER_PULL.powi(2)).then_some(worst)
    }

    fn sweep(&mut self, pivot: usize) {
        let Self { matrix, pivot_row, .. } = self;
        let (size, inverse) = (self.count + 6, 1.0 / matrix[packed(pivot, pivot)]);
        pivot_row.clear();
        pivot_row.extend((0..size).map(|other| matrix[packed(pivot, other)]));
        let mut rest = &mut matrix[..];
        for (length, &own) in (1..).zip(&*pivot_row) {
            let (row, factor) = (rest.split_off_mut(..length).unwrap_or_default(), own * inverse);
            row.iter_mut().zip(&*pivot_row).for_each(|(element, other)| *element -= factor * other);
        }
        pivot_row.iter().enumerate().for_each(|(other, own)| matrix[packed(pivot, other)] = own * inverse);
        matrix[packed(pivot, pivot)] = -inverse;
    }

    #[inline]
    fn at(&self, row: usize, column: usize) -> f64 {
        self.matrix[packed(row, column)]
    }

    /// An element of W.
    #[inline]
    pub fn weight(&self, row: usize, column: usize) -> f64 {
        -self.at(row, column)
    }

    /// An element of W r. Over its own weight, it is the coordinate's distance from the track of the others.
    #[inline]
    pub fn weighted_residual(&self, index: usize) -> f64 {
        self.at(self.count + 5, index)
    }

    /// Whether a coordinate is no outlier, and the others predict it.
    #[inline]
    pub fn is_checked(&self, index: usize) -> bool {
        self.weight(index, index) > self.floors[index]
    }

    pub fn chi2(&self) -> f64 {
        self.weight(self.count + 5, self.count + 5)
    }
}

#[inline]
fn packed(row: usize, column: usize) -> usize {
    let (later, earlier) = (row.max(column), row.min(column));
    later * (later + 1) / 2 + earlier
}

#[cfg(test)]
mod tests {
    use spidercube_tracking::Coordinate;

    use super::*;

    /// Points with errors of 0.5 at z = 0, 1, 2 and so on, to which a straight line is fitted.
    fn line_through(points: &[f64]) -> Weights {
        let (mut trajectory, mut weights) = (Trajectory::default(), Weights::default());
        for (z, &residual) in points.iter().enumerate() {
            let (by_track, zero) = ([1.0, z as f64, 0.0, 0.0, 0.0], [0.0; 3]);
            trajectory.coordinates.push(Coordinate {
                place: None,
                axis: 0,
                residual,
                point: zero,
                by_shift: zero,
                by_track,
            });
            trajectory.covariance.extend(std::iter::repeat_n(0.0, z).chain([0.25]));
        }
        assert!(weights.eliminate(&trajectory));
        weights
    }

    #[test]
    fn three_points_on_a_line_weigh_only_their_second_difference() {
        let weights = line_through(&[1.0, 2.5, 3.0]);
        // The difference is 1 − 2 × 2.5 + 3 = −1, with a variance of 6 × 0.25.
        for (row, column) in (0..3).flat_map(|row| (0..3).map(move |column| (row, column))) {
            let expected = [1.0, -2.0, 1.0][row] * [1.0, -2.0, 1.0][column] / 1.5;
            assert!((weights.weight(row, column) - expected).abs() < 1e-12);
        }
        assert!((weights.chi2() - 1.0 / 1.5).abs() < 1e-12 && weights.ndf == 1);
        assert!((weights.weighted_residual(1) / weights.weight(1, 1) - 0.5).abs() < 1e-12);
    }

    #[test]
    fn an_outlier_counts_as_if_it_were_not_there() {
        let (with, without) =
            (line_through(&[1.0, 2.5, 3.0, 4.2, 4.9, 30.0]), line_through(&[1.0, 2.5, 3.0, 4.2, 4.9]));
        assert!(!with.is_checked(5) && with.ndf == 3 && (with.chi2() - without.chi2()).abs() < 1e-9);
        for index in 0..5 {
            assert!((with.weighted_residual(index) - without.weighted_residual(index)).abs() < 1e-9);
            assert!((with.weight(index, 0) - without.weight(index, 0)).abs() < 1e-9);
        }
    }
}
