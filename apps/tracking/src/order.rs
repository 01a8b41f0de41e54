//! Sorts by a number, several times as fast as a comparison of floats does.

/// The places of `items` by ascending `key`, as far as single precision tells them apart, and then in their own order.
pub fn ascending<T, K: Fn(&T) -> f64>(items: &[T], key: K) -> impl Iterator<Item = usize> + use<T, K> {
    let keyed = |(item, place)| i64::from(ordinal(key(item) as f32 + 0.0)) << 32 | place;
    let mut keys = Vec::from_iter(items.iter().zip(0..).map(keyed));
    keys.sort_unstable();
    keys.into_iter().map(|key| key as u32 as usize)
}

/// An integer that sorts as the float does.
#[inline]
pub fn ordinal(value: f32) -> i32 {
    // The bits of negative numbers run the other way.
    let bits = value.to_bits().cast_signed();
    bits ^ (bits >> 31 & i32::MAX)
}

#[cfg(test)]
mod tests {
    #[test]
    fn negative_numbers_come_first_and_equal_ones_keep_their_order() {
        let numbers = [2.5, -1.0, 0.0, f64::INFINITY, -300.0, -0.0, 1e-9, -1.0];
        assert_eq!(Vec::from_iter(super::ascending(&numbers, |&number| number)), [4, 1, 7, 2, 5, 6, 0, 3]);
    }
}
