//! Relaxes the heat equation on a plate whose north edge is hot, by Jacobi's method.
//!
//! Each rank holds a tile of the plate. A persistent halo exchange runs while the tile's interior is updated, and the
//! residual is an exact sum, so every process grid prints the same bits. An argument sets the number of rows of ranks:
//! ```text
//! cargo build --release --bins --examples
//! target/release/fabcoll run -n 6 -- target/release/examples/heat 2
//! ```

use std::ops::Range;

use fabcoll::call;

const CELLS: [usize; 2] = [61, 47];
const HOT: f64 = 100.0;
const TOLERANCE: f64 = 0.05;
const STEPS_PER_CHECK: usize = 100;

/// A rank's cells, inside a frame of one cell that holds its halo or the plate's boundary.
#[derive(Clone)]
struct Tile {
    rows: usize,
    columns: usize,
    cells: Vec<f64>,
}

impl Tile {
    fn new([rows, columns]: [usize; 2]) -> Self {
        Self { rows, columns, cells: vec![0.0; (rows + 2) * (columns + 2)] }
    }

    fn at(&self, row: usize, column: usize) -> usize {
        row * (self.columns + 2) + column
    }

    /// The north, south, west and east sides in turn, which is the order of a grid's neighbours. A `depth` of 0
    /// gives the frame, and 1 the cells next to it.
    fn sides(&self, depth: usize) -> Vec<usize> {
        let rows = [depth, self.rows + 1 - depth]
            .map(|row| (1..=self.columns).map(move |column| self.at(row, column)));
        let columns = [depth, self.columns + 1 - depth]
            .map(|column| (1..=self.rows).map(move |row| self.at(row, column)));
        rows.into_iter().flatten().chain(columns.into_iter().flatten()).collect()
    }

    /// The cells at these distances from the first row and column of the frame.
    fn area(&self, rows: Range<usize>, columns: Range<usize>) -> Vec<usize> {
        rows.flat_map(|row| columns.clone().map(move |column| self.at(row, column))).collect()
    }

    fn relax(&self, cells: &[usize], next: &mut Self) {
        let (old, row) = (&self.cells, self.columns + 2);
        for &cell in cells {
            next.cells[cell] = ((old[cell - row] + old[cell + row]) + (old[cell - 1] + old[cell + 1])) / 4.0;
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let world = fabcoll::init()?;
    let rows_of_ranks = std::env::args().nth(1).map_or(Ok(0), |text| text.parse())?;
    let plate = world.with_grid(&[rows_of_ranks, 0], &[false, false])?;
    let grid = plate.grid().expect("it was made with one");
    let (dims, place) = (grid.dims(), grid.coordinates(plate.rank()));
    if dims[0] > CELLS[0] || dims[1] > CELLS[1] {
        return Err(format!("a grid of {dims:?} ranks would leave some without a cell of {CELLS:?}").into());
    }
    let share = |axis: usize| CELLS[axis] / dims[axis] + usize::from(place[axis] < CELLS[axis] % dims[axis]);
    let mut tile = Tile::new([share(0), share(1)]);
    let (mut next, rows, columns) = (tile.clone(), tile.rows, tile.columns);
    let (frame, rim) = (tile.sides(0), tile.sides(1));
    let (interior, all) = (tile.area(2..rows, 2..columns), tile.area(1..rows + 1, 1..columns + 1));

    // A side that has no neighbour is never written, so it keeps the boundary's temperature.
    let counts = [columns, columns, rows, rows];
    let (sent, mut received) = (plate.alloc::<f64>(rim.len())?, plate.alloc::<f64>(frame.len())?);
    received[..columns].fill(HOT);
    let mut halo = plate.persistent(call::neighbor_alltoallv(sent, received, &counts, &counts))?;

    for step in 1.. {
        halo.input().iter_mut().zip(&rim).for_each(|(sent, cell)| *sent = tile.cells[*cell]);
        let exchange = halo.start()?;
        tile.relax(&interior, &mut next);
        exchange.wait()?;
        halo.output().iter().zip(&frame).for_each(|(received, cell)| tile.cells[*cell] = *received);
        tile.relax(&rim, &mut next);
        std::mem::swap(&mut tile, &mut next);

        if step % STEPS_PER_CHECK == 0 {
            let change = Vec::from_iter(all.iter().map(|cell| tile.cells[*cell] - next.cells[*cell]));
            let residual = plate.exact_dot(&change, &change)?.sqrt();
            if residual < TOLERANCE {
                let heat = plate.exact_sum(&Vec::from_iter(all.iter().map(|cell| tile.cells[*cell])))?;
                if plate.rank() == 0 {
                    println!("after {step} steps the residual is {residual:?} and the heat is {heat:?}");
                }
                break;
            }
        }
    }
    Ok(())
}
