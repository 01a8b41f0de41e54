//! Random numbers that are the same on every machine.

use std::f64::consts::TAU;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

use crate::vector::Vector;

pub struct Random(ChaCha8Rng);

impl Random {
    /// Each event has its own stream, so it does not depend on the events before it.
    pub fn new(seed: u64, event: u64) -> Self {
        let mut generator = ChaCha8Rng::seed_from_u64(seed);
        generator.set_stream(event);
        Self(generator)
    }

    /// Uniform in (0, 1).
    pub fn unit(&mut self) -> f64 {
        ((self.0.next_u64() >> 12) as f64 + 0.5) / (1u64 << 52) as f64
    }

    pub fn between(&mut self, [min, max]: [f64; 2]) -> f64 {
        min + (max - min) * self.unit()
    }

    pub fn index(&mut self, count: usize) -> usize {
        (self.unit() * count as f64) as usize
    }

    pub fn sign(&mut self) -> f64 {
        if self.unit() < 0.5 { 1.0 } else { -1.0 }
    }

    pub fn exponential(&mut self) -> f64 {
        -libm::log(self.unit())
    }

    /// A gamma variate, as the sum of one for each whole unit of `shape` and one by Jöhnk's method for the rest.
    pub fn gamma(&mut self, shape: f64) -> f64 {
        let (whole, rest) = ((0..shape as u32).map(|_| self.exponential()).sum::<f64>(), shape.fract());
        loop {
            let [x, y] = [rest, 1.0 - rest].map(|part| libm::pow(self.unit(), 1.0 / part));
            if x + y <= 1.0 && x + y > 0.0 {
                return whole + self.exponential() * x / (x + y);
            }
        }
    }

    /// The cosine and sine of a uniform angle.
    pub fn azimuth(&mut self) -> [f64; 2] {
        let (sin, cos) = libm::sincos(TAU * self.unit());
        [cos, sin]
    }

    /// Two independent standard normal numbers.
    pub fn normals(&mut self) -> [f64; 2] {
        let radius = (2.0 * self.exponential()).sqrt();
        self.azimuth().map(|component| radius * component)
    }

    pub fn direction(&mut self) -> Vector {
        let z = self.between([-1.0, 1.0]);
        let [x, y] = self.azimuth().map(|component| component * (1.0 - z * z).sqrt());
        [x, y, z]
    }
}
