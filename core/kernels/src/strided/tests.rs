use proptest::prelude::*;

use super::Strided;

const UNTOUCHED: u8 = 0xee;

/// A layout, and the offset of each byte of its stream, worked out one byte at a time.
type Model = (Strided, Vec<Option<isize>>);

fn shifted(places: &[Option<isize>], distance: isize) -> impl Iterator<Item = Option<isize>> {
    places.iter().map(move |place| place.map(|place| place + distance))
}

fn span(places: &[Option<isize>]) -> Option<std::ops::Range<isize>> {
    Some(*places.iter().flatten().min()?..places.iter().flatten().max()? + 1)
}

/// No two bytes of these layouts share an address.
fn layouts() -> impl Strategy<Value = Model> {
    let run = |bytes: usize| (Strided::run(bytes), (0..bytes as isize).map(Some).collect());
    let leaf = prop_oneof![
        6 => (0..10usize).prop_map(run),
        3 => (10..80usize).prop_map(run),
        1 => (500..700usize).prop_map(run),
        1 => (0..5usize).prop_map(|bytes| (Strided::padding(bytes), vec![None; bytes])),
    ];
    let gap = || prop_oneof![Just(0), Just(3), 0..20isize];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        let repeat = (inner.clone(), prop_oneof![0..5usize, 0..70usize], gap(), any::<bool>());
        let repeat = repeat.prop_map(|((layout, places), count, gap, is_backwards)| {
            let count = count.min(20_000 / places.len().max(1));
            let stride = (span(&places).map_or(0, |span| span.len() as isize) + gap)
                * if is_backwards { -1 } else { 1 };
            let all = (0..count as isize).flat_map(|index| shifted(&places, index * stride)).collect();
            (layout.repeat(count, stride), all)
        });
        let sequence = prop::collection::vec((inner, gap(), any::<bool>()), 0..5).prop_map(|parts| {
            let (mut layouts, mut all) = (Vec::new(), Vec::new());
            for ((layout, places), gap, is_below) in parts {
                let (so_far, part) = (span(&all).unwrap_or(0..0), span(&places).unwrap_or(0..0));
                let distance =
                    if is_below { so_far.start - gap - part.end } else { so_far.end + gap - part.start };
                layouts.push(layout.shifted(distance));
                all.extend(shifted(&places, distance));
            }
            (Strided::sequence(layouts), all)
        });
        prop_oneof![repeat, sequence]
    })
}

/// Room for a layout and a margin on either side.
struct Memory {
    bytes: Vec<u8>,
    origin: isize,
}

impl Memory {
    fn new(places: &[Option<isize>], fill: impl Fn(usize) -> u8) -> Self {
        let span = span(places).unwrap_or(0..0);
        Self { bytes: (0..span.len() + 128).map(fill).collect(), origin: 64 - span.start }
    }

    fn base(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_offset(self.origin)
    }

    fn read(&self, places: &[Option<isize>]) -> Vec<u8> {
        places
            .iter()
            .map(|place| place.map_or(0, |place| self.bytes[(self.origin + place) as usize]))
            .collect()
    }

    fn write(&mut self, places: &[Option<isize>], packed: &[u8]) {
        for (place, byte) in places.iter().zip(packed) {
            place.inspect(|place| self.bytes[(self.origin + place) as usize] = *byte);
        }
    }
}

proptest! {
    #![proptest_config(fabcoll_base::seeded(400))]

    #[test]
    fn any_part_of_any_layout_is_copied_and_nothing_else(
        (layout, places) in layouts(),
        (other, other_places) in layouts(),
        cuts in any::<[prop::sample::Index; 2]>(),
        is_whole: bool,
        is_streamed: bool,
    ) {
        prop_assert_eq!((layout.bytes(), layout.bounds()), (places.len(), span(&places)));
        let [a, b] = if is_whole { [0, places.len()] } else { cuts.map(|cut| cut.index(places.len() + 1)) };
        let (start, part) = (a.min(b), &places[a.min(b)..a.max(b)]);
        let mut source = Memory::new(&places, |at| (at % 199) as u8);
        let wanted = source.read(part);
        let source = layout.at(source.base(), start);

        let mut packed = vec![UNTOUCHED; part.len() + 2];
        // SAFETY: here and below, each memory holds its whole layout.
        unsafe { source.pack(packed[1..].as_mut_ptr(), part.len(), is_streamed) };
        prop_assert_eq!(packed, [&[UNTOUCHED], &wanted[..], &[UNTOUCHED]].concat());

        let [mut got, mut expected] = [(); 2].map(|()| Memory::new(&places, |_| UNTOUCHED));
        // SAFETY: see above.
        unsafe { layout.at(got.base(), start).unpack(wanted.as_ptr(), part.len(), is_streamed) };
        expected.write(part, &wanted);
        prop_assert_eq!(got.bytes, expected.bytes);

        let [mut got, mut expected] = [(); 2].map(|()| Memory::new(&other_places, |_| UNTOUCHED));
        // SAFETY: see above.
        unsafe { source.copy_to(other.at(got.base(), 0), part.len().min(other.bytes()), is_streamed) };
        expected.write(&other_places, &wanted);
        prop_assert_eq!(got.bytes, expected.bytes);
    }

    #[test]
    fn data_in_order_and_without_holes_is_one_run((layout, places) in layouts()) {
        let first = places.first().copied().unwrap_or(Some(0));
        let is_run = first.is_some_and(|first| places.iter().zip(first..).all(|(place, at)| *place == Some(at)));
        prop_assert_eq!(layout.as_run().is_some(), is_run);
    }
}

#[test]
fn evenly_spaced_parts_and_seamless_strides_become_one_stride() {
    let column = Strided::run(8).repeat(12, 40).shifted(16);
    assert_eq!(Strided::sequence((0..12).map(|row| Strided::run(8).shifted(16 + 40 * row))), column);
    assert_eq!(Strided::run(4).repeat(2, 4).repeat(3, 40).repeat(4, 120).shifted(16), column);
}

#[test]
fn a_copy_may_start_beyond_4_gib() {
    let (layout, mut memory, mut packed) = (Strided::run(2).repeat(1 << 40, 3), [1_u8, 2, 3, 4, 5], [0; 3]);
    let base = memory.as_mut_ptr().wrapping_sub(3 << 35);
    // SAFETY: items 2^35 and the next lie in `memory`.
    unsafe { layout.at(base, (2 << 35) + 1).pack(packed.as_mut_ptr(), 3, false) };
    assert_eq!(packed, [2, 4, 5]);
}

#[test]
fn runs_longer_than_a_tile_are_copied_from_any_place_and_onto_themselves() {
    let (run, stride) = (9001, 9100);
    let layout = Strided::run(run).repeat(3, stride as isize);
    let mut memory = Vec::from_iter((0..3 * stride).map(|index| (index % 251) as u8));
    let (before, base) = (memory.clone(), memory.as_mut_ptr());
    let stream = Vec::from_iter(before.chunks(stride).flat_map(|row| &row[..run]).copied());
    for (position, is_streamed) in [(0, true), (77, false), (run - 5, true), (run + 4900, true)] {
        let (source, bytes) = (layout.at(base, position), stream.len() - position);
        let (mut packed, mut copied, dense) = (vec![0; bytes + 3], vec![0; bytes], Strided::run(bytes));
        // SAFETY: each vector holds the bytes that its layout names.
        unsafe {
            source.pack(packed[3..].as_mut_ptr(), bytes, is_streamed);
            source.copy_to(dense.at(copied.as_mut_ptr(), 0), bytes, is_streamed);
            source.copy_to(source, bytes, is_streamed);
        }
        assert!(packed[3..] == stream[position..] && copied == stream[position..], "from {position}");
    }
    assert!(memory == before);
}
