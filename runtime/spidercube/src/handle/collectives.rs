//! Calls that every thread of a group makes together, in the same order.

use spidercube_engine::{Contribution, MAX_ROW_BYTES, Outcome, Reach};

use super::{Call, Handle};
use crate::error::Error;
use crate::record::Record;
use crate::row::Row;
use crate::table::Group;

/// A number that a group can add up: `u64`, `i64` or `f64`. Integers wrap.
pub trait Addend: Sized {
    #[doc(hidden)]
    fn contribute(terms: &[Self]) -> Contribution;
    #[doc(hidden)]
    fn sums(contribution: Contribution) -> Option<Vec<Self>>;
}

macro_rules! addends {
    ($($number:ty: $variant:ident),*) => {$(
        impl Addend for $number {
            fn contribute(terms: &[Self]) -> Contribution {
                Contribution::$variant(bytemuck::cast_slice(terms).to_vec())
            }

            fn sums(contribution: Contribution) -> Option<Vec<Self>> {
                match contribution {
                    Contribution::$variant(sums) => Some(bytemuck::cast_vec(sums)),
                    _ => None,
                }
            }
        }
    )*};
}
addends!(u64: Counts, i64: Counts, f64: Weights);

impl Handle<'_> {
    /// Returns once every member has called it, with all their earlier inserts visible.
    pub fn barrier(&self, group: Group) -> Result<(), Error> {
        match self.combine(group, Reach::Everyone, Contribution::Barrier)? {
            Contribution::Barrier => Ok(()),
            _ => Err(Error::Mismatch),
        }
    }

    /// Gives every member the value of the one member that passes one.
    pub fn broadcast<R: Row>(&self, group: Group, value: Option<&R>) -> Result<R, Error> {
        if let Some(size) = value.map(Row::encoded_len).filter(|&size| size > MAX_ROW_BYTES) {
            return Err(Error::RowTooLarge("(broadcast)".to_owned(), size));
        }
        let encoded = value.map(|value| Record::of(value).0.into());
        match self.combine(group, Reach::Everyone, Contribution::Broadcast(encoded))? {
            Contribution::Broadcast(Some(encoded)) => Ok(Record(encoded.into()).to()),
            _ => Err(Error::Mismatch),
        }
    }

    /// Adds up the members' histograms, bin by bin. All get the same bits, whatever the timing.
    ///
    /// It fails on a thread that takes durable tasks, as [`prefix_sum`](Self::prefix_sum) does.
    pub fn sum<T: Addend>(&self, group: Group, bins: &[T]) -> Result<Vec<T>, Error> {
        self.may_sum().and_then(|()| self.sum_of_this_run(group, bins))
    }

    /// The same on any thread, for figures that need not survive a resume.
    pub fn sum_of_this_run<T: Addend>(&self, group: Group, bins: &[T]) -> Result<Vec<T>, Error> {
        self.add_up(group, Reach::Everyone, bins)
    }

    /// Adds up the values of the members before this one along the sequence. The first gets zeros.
    pub fn prefix_sum<T: Addend>(&self, group: Group, values: &[T]) -> Result<Vec<T>, Error> {
        self.may_sum().and_then(|()| self.add_up(group, Reach::Earlier, values))
    }

    /// This thread's position among the members of `group`, and how many those are.
    pub fn place_in_group(&self, group: Group) -> Result<(usize, usize), Error> {
        let count = |reach| self.add_up(group, reach, &[1_u64]).map(|sums| sums[0] as usize);
        Ok((count(Reach::Earlier)?, count(Reach::Everyone)?))
    }

    /// Gives every member the values of all, in the order of the members.
    pub fn gather(&self, group: Group, value: u64) -> Result<Vec<u64>, Error> {
        let (place, members) = self.place_in_group(group)?;
        let mut values = vec![0; members];
        values[place] = value;
        self.sum_of_this_run(group, &values)
    }

    fn may_sum(&self) -> Result<(), Error> {
        if self.has_partial_view.get() { Err(Error::PartialSum(self.role().to_owned())) } else { Ok(()) }
    }

    fn add_up<T: Addend>(&self, group: Group, reach: Reach, terms: &[T]) -> Result<Vec<T>, Error> {
        T::sums(self.combine(group, reach, T::contribute(terms))?).ok_or(Error::Mismatch)
    }

    fn combine(&self, group: Group, reach: Reach, contribution: Contribution) -> Result<Contribution, Error> {
        if group.job != self.post.job {
            return Err(Error::OtherJob);
        }
        if !group.roles.contains(self.post.role) {
            return Err(Error::NotAMember(self.role().to_owned()));
        }
        match self.call(Call::Combine(group.roles, reach, contribution))? {
            Outcome::Combined(result) => Ok(result),
            other => unreachable!("a collective ended with {other:?}"),
        }
    }
}
