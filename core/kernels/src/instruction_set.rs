//! Compiles a function once per instruction set, and chooses among the copies at run time.

use std::sync::LazyLock;

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InstructionSet(Level);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl InstructionSet {
    /// Those of this processor, narrowest first.
    pub(crate) fn available() -> impl Iterator<Item = Self> {
        let levels = [
            (Level::Baseline, true),
            #[cfg(target_arch = "x86_64")]
            (Level::Avx2, is_x86_feature_detected!("avx2")),
            #[cfg(target_arch = "x86_64")]
            (
                Level::Avx512,
                is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512bw")
                    && is_x86_feature_detected!("avx512dq")
                    && is_x86_feature_detected!("avx512vl"),
            ),
        ];
        levels.into_iter().filter_map(|(level, present)| present.then_some(Self(level)))
    }

    #[inline]
    pub(crate) fn best() -> Self {
        static BEST: LazyLock<InstructionSet> =
            LazyLock::new(|| InstructionSet::available().last().unwrap_or(InstructionSet(Level::Baseline)));
        *BEST
    }

    #[inline]
    pub(crate) fn level(self) -> Level {
        self.0
    }
}

/// Yields a pointer to the copy of an `#[inline(always)] unsafe fn` that is compiled for `$set`.
macro_rules! compiled_for {
    ($set:expr, $body:ident<$generic:ident: $bound:path>($($name:ident: $type:ty),*)) => {{
        use $crate::instruction_set::Level;

        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2")]
        unsafe fn avx2<$generic: $bound>($($name: $type),*) {
            // SAFETY: the contract is the body's own.
            unsafe { $body::<$generic>($($name),*) }
        }

        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        unsafe fn avx512<$generic: $bound>($($name: $type),*) {
            // SAFETY: the contract is the body's own.
            unsafe { $body::<$generic>($($name),*) }
        }

        match $set.level() {
            Level::Baseline => $body::<$generic>,
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => avx2::<$generic>,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => avx512::<$generic>,
        }
    }};
}
pub(crate) use compiled_for;
