//! Which vector instructions the fast paths use. Every choice gives the same bytes.

use std::sync::LazyLock;

/// On x86-64, each set includes the one before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum InstructionSet {
    Plain,
    /// With BMI1, BMI2, F16C, MOVBE and POPCNT, as in Haswell, Zen and all that followed them.
    #[cfg(target_arch = "x86_64")]
    Avx2,
    /// F, BW, DQ, VL, VBMI, VBMI2 and VNNI, as in Ice Lake, Zen 4 and the servers that followed them.
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

#[cfg(test)]
thread_local!(static FORCED: std::cell::Cell<Option<InstructionSet>> = const { std::cell::Cell::new(None) });

impl InstructionSet {
    /// The widest that this processor has. It is never one that it lacks, and `unsafe` code relies on that.
    pub(crate) fn current() -> Self {
        static WIDEST: LazyLock<InstructionSet> =
            LazyLock::new(|| InstructionSet::supported().pop().unwrap_or(InstructionSet::Plain));
        #[cfg(test)]
        if let Some(forced) = FORCED.get() {
            return forced;
        }
        *WIDEST
    }

    /// Those that this processor has, from the narrowest to the widest.
    fn supported() -> Vec<Self> {
        let mut sets = vec![Self::Plain];
        #[cfg(target_arch = "x86_64")]
        {
            let has_avx2 = is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("bmi1")
                && is_x86_feature_detected!("bmi2")
                && is_x86_feature_detected!("f16c")
                && is_x86_feature_detected!("movbe")
                && is_x86_feature_detected!("popcnt");
            let has_avx512 = is_x86_feature_detected!("avx512f")
                && is_x86_feature_detected!("avx512bw")
                && is_x86_feature_detected!("avx512dq")
                && is_x86_feature_detected!("avx512vl")
                && is_x86_feature_detected!("avx512vbmi")
                && is_x86_feature_detected!("avx512vbmi2")
                && is_x86_feature_detected!("avx512vnni");
            sets.extend(has_avx2.then_some(Self::Avx2));
            sets.extend((has_avx2 && has_avx512).then_some(Self::Avx512));
        }
        #[cfg(target_arch = "aarch64")]
        sets.extend(std::arch::is_aarch64_feature_detected!("neon").then_some(Self::Neon));
        sets
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => "AVX2",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => "AVX-512",
            #[cfg(target_arch = "aarch64")]
            Self::Neon => "NEON",
        }
    }
}

/// Names the vector instructions with which this processor decodes, resizes and packs images: `AVX-512`, `AVX2`,
/// `NEON`, or `plain` for none.
pub fn instruction_set() -> &'static str {
    InstructionSet::current().name()
}

/// Asks the processor to fetch these bytes from memory, and does not wait for them.
#[inline(always)]
pub(crate) fn prefetch(bytes: &[u8]) {
    const CACHE_LINE: usize = 64;
    for _line in bytes.chunks(CACHE_LINE).map(<[u8]>::as_ptr) {
        // SAFETY: a prefetch changes nothing, and every x86-64 processor has it.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_line.cast());
        }
    }
}

/// Runs `test` once for each set that this processor has, with that set forced on this thread.
#[cfg(test)]
pub(crate) fn for_each_instruction_set(mut test: impl FnMut(InstructionSet)) {
    let before = FORCED.get();
    for set in InstructionSet::supported() {
        FORCED.set(Some(set));
        test(set);
    }
    FORCED.set(before);
}
