//! The buffers that programs get from `Communicator::alloc`.

use std::collections::{BTreeMap, BTreeSet};

use fabcoll_base::Result;
use fabcoll_base::system::memory_file::FileName;

use super::{Memory, Origin};
use crate::span::{AreaId, PAGE, Span};

/// Buffers of a page or less share areas, since mappings and registrations are limited in number.
const PAGES_IN_AREA: usize = u16::BITS as usize;

#[derive(Default)]
pub(super) struct Heap {
    /// By address.
    areas: BTreeMap<usize, HeapArea>,
    /// The addresses of the shared areas that have a free page.
    with_room: BTreeSet<usize>,
}

struct HeapArea {
    whole: Span,
    /// A bit for each page that is in use, if buffers share the area.
    used: Option<u16>,
}

impl Heap {
    /// The area that holds all these bytes.
    #[inline]
    pub fn holder_of(&self, start: usize, bytes: usize) -> Option<AreaId> {
        if self.areas.is_empty() {
            return None;
        }
        let (first, area) = self.areas.range(..=start).next_back()?;
        (start + bytes <= first + area.whole.bytes()).then_some(area.whole.area)
    }
}

impl Memory {
    /// Zeroed memory.
    pub fn allocate(&mut self, bytes: usize) -> Result<Span> {
        if bytes > PAGE {
            let whole = self.map(bytes, Origin::Heap)?;
            self.heap.areas.insert(whole.start().addr(), HeapArea { whole, used: None });
            return Ok(whole);
        }
        if self.heap.with_room.is_empty() {
            let whole = self.map(PAGES_IN_AREA * PAGE, Origin::Heap)?;
            self.heap.areas.insert(whole.start().addr(), HeapArea { whole, used: Some(0) });
            self.heap.with_room.insert(whole.start().addr());
        }
        let start = self.heap.with_room.pop_first().expect("there is an area with room");
        let area = self.heap.areas.get_mut(&start).expect("an area with room is listed");
        let used = area.used.get_or_insert(0);
        let page = used.trailing_ones() as usize;
        *used |= 1 << page;
        if *used != u16::MAX {
            self.heap.with_room.insert(start);
        }
        let mut span = area.whole.part(page * PAGE, PAGE);
        span.write().fill(0);
        Ok(span)
    }

    pub fn heap_place(&self, address: usize) -> Option<(FileName, u64)> {
        let whole = self.areas[self.heap.holder_of(address, 0)?.0 as usize].whole;
        Some((self.arena.name().ok()?, self.offset(whole)? + (address - whole.start().addr()) as u64))
    }

    /// Frees the buffer at `start`, and returns its area if no other buffer uses that.
    pub fn deallocate(&mut self, start: usize) -> Option<Span> {
        let (&first, area) = self.heap.areas.range_mut(..=start).next_back()?;
        if let Some(used) = &mut area.used {
            *used &= !(1 << ((start - first) / PAGE));
            if *used != 0 {
                self.heap.with_room.insert(first);
                return None;
            }
        }
        self.heap.with_room.remove(&first);
        self.heap.areas.remove(&first).map(|area| area.whole)
    }
}
