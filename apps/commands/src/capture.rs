//! Keeps the beginning and the end of what a command prints.

use std::collections::VecDeque;

pub(crate) struct Capture {
    /// How much of each is kept.
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl Capture {
    pub fn new(limit: usize) -> Self {
        Self { half: limit.div_ceil(2), head: Vec::new(), tail: VecDeque::new(), dropped: 0 }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        self.dropped += self.tail.drain(..self.tail.len().saturating_sub(self.half)).len() as u64;
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let gap = if self.dropped > 0 {
            format!("\n[{} bytes are left out]\n", self.dropped)
        } else {
            String::new()
        };
        let (older, newer) = self.tail.as_slices();
        [&self.head, gap.as_bytes(), older, newer].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_output_past_the_limit_loses_its_middle() {
        let mut capture = Capture::new(6);
        [&b"ab"[..], b"cdef"].into_iter().for_each(|bytes| capture.add(bytes));
        assert_eq!(capture.to_vec(), b"abcdef");
        capture.add(b"gh");
        assert_eq!(capture.to_vec(), b"abc\n[2 bytes are left out]\nfgh");
    }
}
