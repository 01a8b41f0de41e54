//! A sum of numbers that has the same bits in any order.
//!
//! This is the binned summation of Demmel and Nguyen ("Parallel Reproducible Summation", 2015), in
//! integers. A float is cut into digits of 64 bits at fixed places. The three highest places that any term
//! reaches are each added up by themselves, with no carries, so no order of terms can show. What is left
//! out of a term is less than 2^-128 of the largest, and the total is rounded once.

use serde::{Deserialize, Serialize};

const PLACES: usize = 3;
const FRACTION_BITS: u32 = 52;
const INFINITY: u64 = f64::INFINITY.to_bits();
const HAS_INFINITY: u8 = 1;
const HAS_MINUS_INFINITY: u8 = 2;
const HAS_NAN: u8 = HAS_INFINITY | HAS_MINUS_INFINITY;

/// It takes 2^63 terms, which are all integers or all floats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cell {
    /// The place of the first digit. Place 0 begins at the smallest float, 2^-1074.
    lowest: u8,
    specials: u8,
    digits: [i128; PLACES],
}

impl Cell {
    #[inline]
    pub fn add_integer(&mut self, term: i128) {
        self.digits[0] += term;
    }

    pub fn integer(&self) -> i128 {
        self.digits[0]
    }

    #[inline]
    pub fn add_float(&mut self, term: f64) {
        let (is_negative, bits) = (term.is_sign_negative(), term.abs().to_bits());
        if bits == 0 {
            return;
        }
        if bits >= INFINITY {
            self.specials |= if bits > INFINITY { HAS_NAN } else { HAS_INFINITY << u8::from(is_negative) };
            return;
        }
        let exponent = (bits >> FRACTION_BITS).saturating_sub(1);
        let (place, wide) =
            ((exponent / 64) as u8, u128::from(bits - (exponent << FRACTION_BITS)) << (exponent % 64));
        self.raise((place + u8::from(wide >> 64 != 0)).saturating_sub(PLACES as u8 - 1));
        for (place, digit) in [(place, wide as u64), (place + 1, (wide >> 64) as u64)] {
            if let Some(sum) = self.digits.get_mut(usize::from(place.wrapping_sub(self.lowest))) {
                *sum += if is_negative { -i128::from(digit) } else { i128::from(digit) };
            }
        }
    }

    pub fn add(&mut self, mut other: Self) {
        self.raise(other.lowest);
        other.raise(self.lowest);
        self.specials |= other.specials;
        self.digits.iter_mut().zip(other.digits).for_each(|(own, other)| *own += other);
    }

    /// Drops the places below `lowest`.
    #[inline]
    fn raise(&mut self, lowest: u8) {
        if lowest > self.lowest {
            let (step, digits) = (usize::from(lowest - self.lowest), self.digits);
            self.digits = std::array::from_fn(|at| digits.get(at + step).copied().unwrap_or(0));
            self.lowest = lowest;
        }
    }

    /// The nearest float. It is put together from integers, so no trap or rounding mode matters.
    pub fn float(&self) -> f64 {
        match self.specials {
            0 => {}
            HAS_INFINITY => return f64::INFINITY,
            HAS_MINUS_INFINITY => return f64::NEG_INFINITY,
            _ => return f64::NAN,
        }
        let carried = |[first, second, third]: [i128; PLACES]| {
            let second = second + (first >> 64);
            (third + (second >> 64), (second as u128) << 64 | u128::from(first as u64))
        };
        let is_negative = carried(self.digits).0 < 0;
        let (high, low) = carried(if is_negative { self.digits.map(|digit| -digit) } else { self.digits });
        // The highest 128 bits, of which the last stands for all below.
        let shift = 128 - high.leading_zeros();
        let top = (high as u128).unbounded_shl(128 - shift)
            | low >> shift
            | u128::from(low.unbounded_shl(128 - shift) != 0);
        let (length, scale) = (128 - top.leading_zeros(), shift + 64 * u32::from(self.lowest));
        let exponent = (length + scale).saturating_sub(FRACTION_BITS + 1);
        let mantissa = match exponent.checked_sub(scale) {
            _ if top == 0 => return 0.0,
            None | Some(0) => top << (scale - exponent),
            Some(dropped) => {
                let (kept, rest, half) = (top >> dropped, top & ((1 << dropped) - 1), 1 << (dropped - 1));
                kept + u128::from(rest > half || rest == half && kept % 2 == 1)
            }
        };
        let bits = ((u64::from(exponent) << FRACTION_BITS) + mantissa as u64).min(INFINITY);
        f64::from_bits(bits | u64::from(is_negative) << 63)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn sum(terms: &[f64]) -> Cell {
        let mut cell = Cell::default();
        terms.iter().for_each(|&term| cell.add_float(term));
        cell
    }

    /// Of any size, or near `other`.
    fn float(random: &mut SmallRng, other: f64) -> f64 {
        let near = other.to_bits()
            ^ random.random::<u64>() >> random.random_range(5..64)
            ^ random.random::<u64>() << 63;
        f64::from_bits([random.random(), near, near, random.random::<u64>() >> 11][random.random_range(0..4)])
    }

    #[test]
    fn two_terms_add_as_the_processor_adds_them() {
        let random = &mut SmallRng::seed_from_u64(1);
        let edges =
            [0.0, 5e-324, f64::MIN_POSITIVE, 1.0, f64::EPSILON / 2.0, f64::MAX, f64::INFINITY, f64::NAN];
        let edges = Vec::from_iter(edges.iter().flat_map(|edge| [*edge, -edge]));
        let random_pairs = (0..300_000).map(|_| {
            let first = float(random, 1.0);
            (first, float(random, first))
        });
        for (one, other) in
            edges.iter().flat_map(|&one| edges.iter().map(move |&other| (one, other))).chain(random_pairs)
        {
            let (found, expected) = (sum(&[one, other]).float(), one + other);
            assert!(
                found == expected || found.is_nan() && expected.is_nan(),
                "{one:e} + {other:e} gave {found:e}"
            );
        }
    }

    #[test]
    fn many_terms_give_their_exact_sum_rounded_once() {
        let random = &mut SmallRng::seed_from_u64(2);
        for scale in -200..200 {
            let terms: Vec<i128> = (0..300)
                .map(|_| i128::from(random.random::<i64>() >> 11) << random.random_range(0..60))
                .collect();
            let scaled = |integer: i128| integer as f64 * 2_f64.powi(scale);
            let found = sum(&Vec::from_iter(terms.iter().copied().map(scaled))).float();
            assert_eq!(found, scaled(terms.iter().sum()));
        }
        assert_eq!(sum(&[1e20, 1.0, -1e20]).float(), 1.0);
        assert_eq!(sum(&[f64::MAX, f64::MAX, -f64::MAX]).float(), f64::MAX);
    }

    #[test]
    fn no_order_or_grouping_shows() {
        let random = &mut SmallRng::seed_from_u64(3);
        for _ in 0..2000 {
            let around = float(random, 1.0);
            let mut terms: Vec<f64> = (0..12).map(|_| float(random, around)).collect();
            let expected = sum(&terms);
            terms.shuffle(random);
            let mut found = Cell::default();
            terms.chunks(random.random_range(1..6)).for_each(|group| found.add(sum(group)));
            assert_eq!(found, expected);
        }
    }
}
