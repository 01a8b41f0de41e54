//! Sums over a group, of numbers of any type.

use spidercube::{Addend, Number, Scalar};

use crate::fault::{Kind, Result};
use crate::role::Role;
use crate::values::{Element, Values, ValuesMut};

/// Whose terms a member's sum includes.
#[derive(Clone, Copy, Debug)]
pub enum Terms {
    /// Those of every member.
    All,
    /// Those of the members before it along the sequence.
    Earlier,
}

impl Role<'_> {
    /// Replaces `values` with their sums over a group, which are taken in 64 bits.
    pub fn sum(&self, roles: &str, terms: Terms, values: ValuesMut<'_>) -> Result<()> {
        match values.0 {
            Element::Number(Scalar::F32 | Scalar::F64) => self.sum_as::<f64>(roles, terms, values),
            Element::Number(Scalar::U64) => self.sum_as::<u64>(roles, terms, values),
            Element::Number(Scalar::Bool) | Element::Text => {
                Err(Kind::Type.because(format!("{} cannot be added up", values.0)))
            }
            Element::Number(_) => self.sum_as::<i64>(roles, terms, values),
        }
    }

    fn sum_as<T: Addend + Number>(&self, roles: &str, terms: Terms, values: ValuesMut<'_>) -> Result<()> {
        let (group, wide, own) = (self.group(roles)?, Element::Number(T::SCALAR), Values(values.0, values.1));
        let mut widened = vec![T::zeroed(); own.count()];
        own.copy_to(ValuesMut(wide, bytemuck::cast_slice_mut(&mut widened)))?;
        let sums = match terms {
            Terms::All => self.handle().sum(group, &widened)?,
            Terms::Earlier => self.handle().prefix_sum(group, &widened)?,
        };
        Values(wide, bytemuck::cast_slice(&sums)).copy_to(values)
    }
}
