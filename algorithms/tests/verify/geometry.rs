//! Segments and blocks cover every byte once, in whole elements.

use std::ops::Range;

use fabcoll_algorithms::plan::{Buffer, Geometry, Scratch, Shape, Span};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const GIB: usize = 1 << 30;

fn geometry(output: Shape, blocks: usize, element: usize, segment: usize) -> Geometry {
    Geometry {
        input: Shape::Single(0),
        output,
        blocks,
        element,
        piece: Geometry::piece_for(segment, element),
        stage: Default::default(),
    }
}

fn span(buffer: Buffer, blocks: Range<usize>) -> Span {
    Span { buffer, first: blocks.start as u32, count: blocks.len() as u32 }
}

fn ranges(geometry: &Geometry, scratch: &[Scratch], span: Span, segment: usize) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    geometry.for_each_range(scratch, span, segment, |range| ranges.push(range));
    ranges
}

fn block(geometry: &Geometry, block: usize, segment: usize) -> Range<usize> {
    ranges(geometry, &[], span(Buffer::Output, block..block + 1), segment).remove(0)
}

/// Drops empty ranges and joins those that follow one another.
fn joined(ranges: impl IntoIterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let mut joined: Vec<Range<usize>> = Vec::new();
    for range in ranges.into_iter().filter(|range| !range.is_empty()) {
        match joined.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => joined.push(range),
        }
    }
    joined
}

/// Geometries of a few segments, scaled from bytes to hundreds of GiB.
fn any_geometry() -> impl Strategy<Value = Geometry> {
    let element = prop::sample::select(vec![1usize, 2, 4, 8, 12, 16, 64, 100, 5000]);
    let scale = prop::sample::select(vec![1usize, 37, 1009, 50_000_017]);
    let counts = prop::collection::vec(0..40usize, 1..12);
    (element, scale, counts, 1..30usize, 0..3).prop_map(|(element, scale, counts, piece, kind)| {
        let bytes = |count: usize| count * scale * element;
        let slot = |(index, &count): (usize, &usize)| index * bytes(41)..index * bytes(41) + bytes(count);
        let shape = match kind {
            0 => Shape::Vector(bytes(counts.iter().sum())),
            1 => Shape::Equal(bytes(counts[0])),
            _ => Shape::Ragged(counts.iter().enumerate().map(slot).collect()),
        };
        geometry(shape, counts.len(), element, bytes(piece) - 1)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn pieces_cover_the_buffer_once_in_whole_elements(geometry in any_geometry()) {
        let mut pieces = Vec::new();
        for segment in 0..geometry.segments() {
            pieces.extend((0..geometry.blocks).map(|number| block(&geometry, number, segment)));
        }
        for piece in &pieces {
            prop_assert!(piece.len() <= geometry.piece);
            prop_assert_eq!((piece.start % geometry.element, piece.end % geometry.element), (0, 0));
        }
        pieces.sort_by_key(|piece| piece.start);
        let buffer = match &geometry.output {
            Shape::Vector(bytes) | Shape::Single(bytes) => joined(Some(0..*bytes)),
            Shape::Equal(bytes) => joined(Some(0..bytes * geometry.blocks)),
            Shape::Ragged(blocks) => joined(blocks.clone()),
        };
        prop_assert_eq!(joined(pieces), buffer);
    }

    #[test]
    fn a_block_never_grows_and_is_empty_after_the_last_segment(geometry in any_geometry()) {
        for number in 0..geometry.blocks {
            let lengths = (0..=geometry.segments()).map(|segment| block(&geometry, number, segment).len());
            let lengths: Vec<usize> = lengths.collect();
            prop_assert!(lengths.is_sorted_by(|earlier, later| earlier >= later));
            prop_assert_eq!(lengths.last(), Some(&0));
        }
    }

    #[test]
    fn a_span_is_its_blocks_in_order(geometry in any_geometry(), first in 0..12usize, count in 0..13usize) {
        let first = first % geometry.blocks;
        let blocks = first..geometry.blocks.min(first + count);
        for segment in 0..geometry.segments() {
            let whole = ranges(&geometry, &[], span(Buffer::Output, blocks.clone()), segment);
            prop_assert_eq!(joined(whole), joined(blocks.clone().map(|number| block(&geometry, number, segment))));
        }
    }

    #[test]
    fn scratch_packs_blocks_as_long_as_its_model(geometry in any_geometry(), first in 0..12usize, copies in 1..4u32) {
        let like = first % geometry.blocks..geometry.blocks;
        let scratch = [Scratch { like: span(Buffer::Output, like.clone()), copies, width: 1, phase: 0 }];
        for segment in 0..geometry.segments() {
            let mut end = 0;
            for (number, model) in like.clone().cycle().take(like.len() * copies as usize).enumerate() {
                let range = ranges(&geometry, &scratch, span(Buffer::Scratch(0), number..number + 1), segment).remove(0);
                prop_assert_eq!(&range, &(end..end + block(&geometry, model, segment).len()));
                end = range.end;
            }
            prop_assert!(end <= geometry.scratch_bytes(&scratch, 0));
        }
    }
}

#[test]
fn offsets_pass_two_and_four_gib() {
    let vector = geometry(Shape::Vector(9 * GIB + 8), 2, 4, GIB);
    assert_eq!(vector.segments(), 5);
    assert_eq!(block(&vector, 1, 2), 5 * GIB..6 * GIB);
    assert_eq!(block(&vector, 1, 4), 8 * GIB + GIB / 2 + 64..9 * GIB + 8);

    let blocks = geometry(Shape::Equal(3 * GIB), 4, 1, 2 * GIB);
    assert_eq!(block(&blocks, 3, 1), 11 * GIB..12 * GIB);
    assert_eq!(blocks.bytes(&[], &[span(Buffer::Output, 0..4)], 0), 8 * GIB);
}

#[test]
fn an_element_larger_than_a_segment_travels_whole() {
    let vector = geometry(Shape::Vector(5 * 1000), 3, 1000, 64);
    assert_eq!((vector.piece, vector.segments()), (1000, 2));
    assert_eq!([0, 1, 2].map(|number| block(&vector, number, 1)), [3000..4000, 4000..5000, 5000..5000]);
}

#[test]
fn an_unlimited_segment_does_not_overflow() {
    let vector = geometry(Shape::Vector(28), 3, 4, usize::MAX);
    assert_eq!(vector.segments(), 1);
    assert_eq!([0, 1, 2].map(|number| block(&vector, number, 0)), [0..12, 12..24, 24..28]);
    assert_eq!(block(&geometry(Shape::Equal(28), 3, 4, usize::MAX), 2, 0), 56..84);
}

#[test]
fn an_empty_call_has_one_segment() {
    for shape in [Shape::Vector(0), Shape::Single(0), Shape::Equal(0), Shape::Ragged(vec![5..5, 9..9])] {
        assert_eq!(geometry(shape, 2, 4, 64).segments(), 1);
    }
}

#[test]
fn a_single_block_answers_to_any_number() {
    let single = geometry(Shape::Single(20), 8, 4, 16);
    assert_eq!([block(&single, 7, 0), block(&single, 3, 1)], [0..16, 16..20]);
    let scratch = Scratch { like: span(Buffer::Output, 2..5), copies: 2, width: 1, phase: 0 };
    assert_eq!(single.scratch_bytes(&[scratch], 0), 6 * 16);
}
