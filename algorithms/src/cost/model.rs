//! The machine, as selection sees it.

/// What moving and combining data costs. Times are in seconds, bandwidths in bytes a second.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(deny_unknown_fields))]
pub struct Model {
    /// Processor time to run one step, apart from its data.
    pub step: f64,
    /// From one rank's write of a cache line until another in its NUMA domain has read it.
    pub hand_off: f64,
    /// One rank's copy into or out of a shared slot that stays in cache.
    pub copy_bandwidth: f64,
    /// One rank's copy through a buffer that does not stay in cache.
    pub memory_bandwidth: f64,
    /// One rank's reduction, for each source after the first.
    pub reduce_bandwidth: f64,
    /// The size of a core's own cache.
    pub cache_bytes: usize,
    /// How many times slower hand-offs and reads are between NUMA domains.
    pub numa_factor: f64,
    /// From the end of a small message's send until its receive can start, between nodes.
    pub latency: f64,
    /// Processor time for one message between nodes, at each end.
    pub message_overhead: f64,
    /// What each end spends beyond that on data that is not eager. In a profile, 0 stands for the provider's figure.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "is_zero"))]
    pub zero_copy_overhead: f64,
    /// How fast one rank's processor feeds or drains the network.
    pub injection_bandwidth: f64,
    /// A node's link, in each direction. All its ranks share it.
    pub link_bandwidth: f64,
    /// The bytes that an idle link lets through at once, as one that a token bucket caps does.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "is_zero"))]
    pub link_burst: f64,
    /// How much longer data takes on a link that carries flows to or from several nodes, as a share.
    pub contention: f64,
    /// The longest packet between nodes, header included. Data that fits travels inside it.
    pub eager_limit: usize,
    /// Longer data between nodes waits for its receiver. In a profile, 0 stands for the provider's limit.
    #[cfg_attr(feature = "serde", serde(default))]
    pub medium_limit: usize,
    /// Whether data that is not eager is written, and not sent in tagged messages. A job sets this itself.
    #[cfg_attr(feature = "serde", serde(default))]
    pub one_sided: bool,
    /// Whether such data must lie in registered memory. A job sets this itself.
    #[cfg_attr(feature = "serde", serde(default))]
    pub registers: bool,
    /// Whether eager data is sent from where it lies, and not first copied behind its header. A job sets this itself.
    #[cfg_attr(feature = "serde", serde(default))]
    pub gathers: bool,
    /// The time to register a buffer and release it again, apart from its length.
    #[cfg_attr(feature = "serde", serde(default))]
    pub pin_latency: f64,
    /// How fast a buffer is registered and released. In a profile, 0 stands for the provider's two figures.
    #[cfg_attr(feature = "serde", serde(default))]
    pub pin_bandwidth: f64,
    /// The time to give a core to another rank.
    pub context_switch: f64,
    /// How many ranks take turns on one core: at least 1.
    pub ranks_per_core: f64,
}

/// A parameter of a [`Model`] that no machine has.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the cost parameter {name} is {value}; it must be a finite number of at least {least:e}")]
pub struct ModelError {
    name: &'static str,
    value: f64,
    least: f64,
}

impl Model {
    /// TCP over Ethernet.
    ///
    /// The link is taken to be slow. Plans that suit a slow link lose little on a fast one, while the
    /// reverse can lose a factor of the node count.
    pub fn tcp() -> Self {
        Self {
            latency: 4e-6,
            message_overhead: 5e-6,
            injection_bandwidth: 4e9,
            link_bandwidth: 2.5e9 / 8.0,
            // TCP does not interleave flows without gaps. So long data goes around rings and along chains.
            contention: 0.12,
            zero_copy_overhead: 1e-6,
            eager_limit: 144 << 10,
            one_sided: false,
            registers: false,
            gathers: true,
            pin_latency: 1e-6,
            pin_bandwidth: 1e12,
            ..Self::infiniband()
        }
    }

    /// An RDMA fabric of 100 Gbit/s.
    pub fn infiniband() -> Self {
        Self {
            step: 50e-9,
            hand_off: 150e-9,
            copy_bandwidth: 20e9,
            memory_bandwidth: 10e9,
            reduce_bandwidth: 16e9,
            cache_bytes: 1 << 20,
            numa_factor: 2.0,
            latency: 1e-6,
            message_overhead: 0.2e-6,
            zero_copy_overhead: 0.0,
            injection_bandwidth: 100e9,
            link_bandwidth: 100e9 / 8.0,
            link_burst: 0.0,
            contention: 0.0,
            eager_limit: 16 << 10,
            medium_limit: 128 << 10,
            one_sided: true,
            registers: true,
            gathers: false,
            pin_latency: 30e-6,
            pin_bandwidth: 10e9,
            context_switch: 2e-6,
            ranks_per_core: 1.0,
        }
    }

    /// Processor time to write or read a shared slot, beyond its bandwidth: the first lines miss in turn
    /// before a prefetcher takes over. It nears three hand-offs within a few KiB.
    pub(crate) fn slot_start(&self, bytes: f64) -> f64 {
        3.0 * self.hand_off * bytes / (bytes + 1536.0)
    }

    /// Processor time to add an exact sum's `terms` into accumulators of `accumulator_bytes`. Integer instructions take
    /// each term apart. In the kernels' benchmark that lasts as long as a vector reduction of 128 bytes, in either type.
    pub(crate) fn accumulating(&self, terms: f64, accumulator_bytes: f64) -> f64 {
        (128.0 * terms + 4.0 * accumulator_bytes) / self.reduce_bandwidth
    }

    /// The time that a link's burst saves.
    pub(crate) fn head_start(&self) -> f64 {
        self.link_burst / self.link_bandwidth
    }

    /// Checks parameters that come from a file.
    pub fn validate(&self) -> Result<(), ModelError> {
        let parameters = [
            ("step", self.step, 0.0),
            ("hand_off", self.hand_off, 0.0),
            ("copy_bandwidth", self.copy_bandwidth, 1.0),
            ("memory_bandwidth", self.memory_bandwidth, 1.0),
            ("reduce_bandwidth", self.reduce_bandwidth, 1.0),
            ("numa_factor", self.numa_factor, 1.0),
            ("latency", self.latency, 0.0),
            ("message_overhead", self.message_overhead, 0.0),
            ("zero_copy_overhead", self.zero_copy_overhead, 0.0),
            ("injection_bandwidth", self.injection_bandwidth, 1.0),
            ("link_bandwidth", self.link_bandwidth, 1.0),
            ("link_burst", self.link_burst, 0.0),
            ("contention", self.contention, 0.0),
            ("pin_latency", self.pin_latency, 0.0),
            ("pin_bandwidth", self.pin_bandwidth, 0.0),
            ("context_switch", self.context_switch, 0.0),
            ("ranks_per_core", self.ranks_per_core, 1.0),
        ];
        match parameters.into_iter().find(|(_, value, least)| !value.is_finite() || value < least) {
            Some((name, value, least)) => Err(ModelError { name, value, least }),
            None => Ok(()),
        }
    }
}

/// Profiles need not name what is 0.
#[cfg(feature = "serde")]
fn is_zero(value: &f64) -> bool {
    *value == 0.0
}

impl Default for Model {
    fn default() -> Self {
        Self::tcp()
    }
}
