//! The protocols by which data travels between nodes: which one applies, and what it costs.
//!
//! Selection must come out alike on all ranks, so it prices ordinary buffers. Those that stay registered
//! only make a transfer cheaper.

use super::Model;

/// What a packet has in front of its data.
pub const HEADER_BYTES: usize = 32;
/// A provider may keep a tagged message of up to this length that comes before its receive. A medium limit beyond it
/// says that the provider leaves longer ones with their sender, and has a rendezvous of its own to fetch them.
pub const LONGEST_BUFFERED: usize = 128 << 10;

/// How one segment of a transfer travels between nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WireProtocol {
    /// Inside a packet.
    Eager,
    /// At once, as a tagged message into its destination, beside a packet.
    Direct,
    /// At once, as a write into the receiver's ring, followed by a packet.
    Ring,
    /// After the receiver's CTS.
    Rendezvous,
}

/// What the transport needs of a [`Model`].
#[derive(Clone, Copy, Debug)]
pub struct ProtocolLimits {
    eager_limit: usize,
    /// See [`Model::medium_limit`].
    pub medium_limit: usize,
    /// See [`Model::one_sided`].
    pub one_sided: bool,
    /// From this length on, registering a buffer for one call is cheaper than staging it.
    pub pins_from: usize,
}

/// What a protocol takes for one segment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Price {
    /// The operations at each end.
    pub messages: f64,
    /// The seconds that each end spends beyond those of its messages.
    pub setup: f64,
    /// Whether the data waits for a message from the receiver.
    pub has_handshake: bool,
    /// Whether the sender moves the data through a buffer of the library's, and whether the receiver does.
    pub is_copied_in: bool,
    pub is_copied_out: bool,
    /// The seconds that each end spends on registration, for each byte.
    pub pinning: f64,
}

impl ProtocolLimits {
    /// Whether so much data travels inside a packet.
    #[inline]
    pub fn is_eager(&self, bytes: usize) -> bool {
        bytes == 0 || bytes + HEADER_BYTES <= self.eager_limit
    }

    /// Whether so much data is [direct](WireProtocol::Direct), and relies on the provider's own rendezvous.
    #[inline]
    pub fn is_offloaded(&self, bytes: usize) -> bool {
        !self.one_sided
            && !self.is_eager(bytes)
            && (LONGEST_BUFFERED + 1..=self.medium_limit).contains(&bytes)
    }

    /// The protocol for a segment of this length.
    #[inline]
    pub fn protocol(&self, bytes: usize, is_first_segment: bool) -> WireProtocol {
        match self.one_sided {
            _ if self.is_eager(bytes) => WireProtocol::Eager,
            true if bytes <= self.medium_limit => WireProtocol::Ring,
            false if bytes <= self.medium_limit && is_first_segment => WireProtocol::Direct,
            false if self.is_offloaded(bytes) => WireProtocol::Direct,
            _ => WireProtocol::Rendezvous,
        }
    }
}

impl Model {
    /// The most data that a packet holds.
    pub(crate) fn eager_bytes(&self) -> usize {
        self.eager_limit.saturating_sub(HEADER_BYTES)
    }

    /// The limits between its protocols.
    pub fn protocol_limits(&self) -> ProtocolLimits {
        let saved_on_a_byte = 1.0 / self.copy_bandwidth - self.pinning_of_a_byte();
        let pins_from =
            if saved_on_a_byte > 0.0 { (self.pin_latency / saved_on_a_byte) as usize } else { usize::MAX };
        let Self { eager_limit, medium_limit, one_sided, .. } = *self;
        ProtocolLimits { eager_limit, medium_limit, one_sided, pins_from }
    }

    /// The same machine, with each limit where the next protocol becomes cheaper, or else at the most that
    /// the provider is good for.
    pub fn with_limits_up_to(self, eager: usize, medium: usize) -> Self {
        let mut model = Self { eager_limit: eager, medium_limit: medium, ..self };
        let without_eager = Self { eager_limit: 0, ..model };
        // Halving would end at a power of two, and data of just that length would lack room for its header.
        while model.eager_limit > 4 * HEADER_BYTES
            && model.is_dearer(&without_eager, model.eager_limit - HEADER_BYTES)
        {
            model.eager_limit = (model.eager_limit * 7 / 8 / HEADER_BYTES).max(4) * HEADER_BYTES;
        }
        let without_medium = Self { medium_limit: 0, ..model };
        while model.medium_limit > model.eager_limit && model.is_dearer(&without_medium, model.medium_limit) {
            model.medium_limit /= 2;
        }
        model
    }

    /// Takes from a provider's costs what a profile leaves out.
    pub fn fill_in_from(&mut self, provider: &Self) {
        if self.medium_limit == 0 {
            self.medium_limit = provider.medium_limit;
        }
        if self.zero_copy_overhead == 0.0 {
            self.zero_copy_overhead = provider.zero_copy_overhead;
        }
        if self.pin_bandwidth == 0.0 {
            (self.pin_latency, self.pin_bandwidth) = (provider.pin_latency, provider.pin_bandwidth);
        }
    }

    /// The price of a segment of `bytes`, in a call whose buffers have `buffer_bytes`.
    pub(crate) fn price(&self, bytes: usize, is_first_segment: bool, buffer_bytes: usize) -> Price {
        let limits = self.protocol_limits();
        let protocol = limits.protocol(bytes, is_first_segment);
        let is_copied = matches!(protocol, WireProtocol::Eager | WireProtocol::Ring);
        let is_pinned = self.registers && !is_copied && buffer_bytes >= limits.pins_from;
        let is_staged = is_copied || self.registers && !is_pinned;
        Price {
            messages: if protocol == WireProtocol::Eager { 1.0 } else { 2.0 },
            setup: if protocol == WireProtocol::Eager { 0.0 } else { self.zero_copy_overhead },
            has_handshake: protocol == WireProtocol::Rendezvous,
            is_copied_in: is_staged && !(self.gathers && protocol == WireProtocol::Eager),
            is_copied_out: is_staged,
            pinning: if is_pinned {
                self.pinning_of_a_byte() + self.pin_latency / buffer_bytes.max(1) as f64
            } else {
                0.0
            },
        }
    }

    fn pinning_of_a_byte(&self) -> f64 {
        if self.pin_bandwidth > 0.0 { 1.0 / self.pin_bandwidth } else { 0.0 }
    }

    /// Whether a lone transfer takes longer than on `other`.
    fn is_dearer(&self, other: &Self, bytes: usize) -> bool {
        let seconds = |model: &Self| {
            let Price { messages, setup, has_handshake, is_copied_in, is_copied_out, pinning } =
                model.price(bytes, true, bytes);
            let at_each_end =
                messages * (model.step + model.message_overhead) + setup + bytes as f64 * pinning;
            let copied = bytes * (usize::from(is_copied_in) + usize::from(is_copied_out));
            2.0 * at_each_end
                + copied as f64 / model.copy_bandwidth
                + if has_handshake { model.latency } else { 0.0 }
        };
        seconds(self) > seconds(other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_eager_limit_lies_just_below_where_a_second_message_costs_less_than_the_copies() {
        let tagged = Model { one_sided: false, registers: false, ..Model::infiniband() };
        let stream = Model { zero_copy_overhead: 0.0, gathers: false, ..Model::tcp() };
        for (model, most, eager, direct) in
            [(tagged, 8 << 10, 4 << 10, 5 << 10), (stream, 128 << 10, 64 << 10, 100 << 10)]
        {
            let limits = model.with_limits_up_to(most, 128 << 10).protocol_limits();
            assert_eq!(
                [eager, direct].map(|bytes| limits.protocol(bytes, true)),
                [WireProtocol::Eager, WireProtocol::Direct]
            );
        }
    }
}
