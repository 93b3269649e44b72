//! Bounds what a sender may leave with a receiver that is not taking it.
//!
//! A send with credit is over once its data has been copied. One without still leaves at once, but is over
//! only when the receiver acknowledges it, which is all that a plan may count on.

/// The sender's account with one peer. Both totals wrap.
#[derive(Clone, Default)]
pub(crate) struct Credits {
    spent: u32,
    consumed: u32,
}

impl Credits {
    /// An account from which the peer withholds this many, until it counts them as consumed.
    pub fn lacking(withheld: u32) -> Self {
        Self { spent: withheld, consumed: 0 }
    }

    /// What the peer is not known to have consumed.
    #[inline]
    pub fn outstanding(&self) -> u32 {
        self.spent.wrapping_sub(self.consumed)
    }

    /// Counts a send, and says whether it has credit.
    #[inline]
    pub fn spend(&mut self, cost: u32, limit: u32) -> bool {
        self.spent = self.spent.wrapping_add(cost);
        self.outstanding() <= limit
    }

    /// Takes in the peer's running total, and says whether that is news. Totals may come out of order.
    #[inline]
    pub fn hear(&mut self, consumed: u32) -> bool {
        let is_news = consumed.wrapping_sub(self.consumed) as i32 > 0;
        if is_news {
            self.consumed = consumed;
        }
        is_news
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_wrap_and_a_stale_one_is_ignored() {
        let mut credits = Credits { spent: u32::MAX, consumed: u32::MAX };
        assert_eq!([1, 2, 1].map(|cost| credits.spend(cost, 3)), [true, true, false]);
        assert_eq!([2, 0].map(|consumed| credits.hear(consumed)), [true, false]);
        assert_eq!(credits.outstanding(), 1);
    }
}
