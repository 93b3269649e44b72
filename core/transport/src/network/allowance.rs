//! The share of a locked-memory limit that callers' buffers may take.
//!
//! A buffer that is not registered can be staged, but only if the pools can still be registered.

use rustc_hash::FxHashMap;

/// Enough for libfabric's own buffers and for the pools.
const KEPT_BACK: usize = 128 << 20;

pub(super) struct Allowance {
    /// `None` if there is no limit.
    left: Option<usize>,
    /// Bytes, by region.
    taken: FxHashMap<u32, usize>,
}

impl Allowance {
    pub fn new(limit: Option<usize>) -> Self {
        let left = limit.map(|limit| limit.saturating_sub(KEPT_BACK).max(limit / 8));
        Self { left, taken: FxHashMap::default() }
    }

    pub fn covers(&self, bytes: usize) -> bool {
        self.left.is_none_or(|left| bytes <= left)
    }

    /// `bytes` must be [covered](Self::covers).
    pub fn take(&mut self, region: u32, bytes: usize) {
        if let Some(left) = &mut self.left {
            *left -= bytes;
            self.taken.insert(region, bytes);
        }
    }

    pub fn give_back(&mut self, region: u32) {
        if let Some(left) = &mut self.left {
            *left += self.taken.remove(&region).unwrap_or(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_leave_room_for_the_pools() {
        let mut allowance = Allowance::new(Some(8 << 20));
        allowance.take(5, 1 << 20);
        allowance.give_back(6);
        assert!(!allowance.covers(1));
        allowance.give_back(5);
        assert!(allowance.covers(1 << 20) && !allowance.covers(2 << 20));
        assert!(Allowance::new(Some(1 << 30)).covers(896 << 20) && Allowance::new(None).covers(usize::MAX));
    }
}
