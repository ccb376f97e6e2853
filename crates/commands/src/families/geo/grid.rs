//! The grid that turns a point into a score.
//!
//! Longitude and latitude are each halved 26 times, and a score interleaves the bits of the two
//! indexes. So every cell of a coarser grid is one range of scores.

use std::ops::Range;

use smallvec::SmallVec;

use super::sphere::{Point, Region};

const FINEST_LEVEL: u32 = 26;
const LONGITUDE: Axis = Axis { limit: 180.0 };
/// Where a square Mercator map ends.
const LATITUDE: Axis = Axis { limit: 85.051_128_78 };
/// Geohashes outside Redis reach the poles.
const STANDARD_LATITUDE: Axis = Axis { limit: 90.0 };
const HALF_EQUATOR_METERS: f64 = 20_037_726.37;
/// Cells narrow towards the poles, so a search takes a coarser level past each of these.
const NARROW_LATITUDES: [f64; 2] = [66.0, 80.0];
/// A cell and its neighbours, in the order in which Redis lists unsorted results.
const NEIGHBOURS: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

/// The degrees from `-limit` through `limit`.
#[derive(Clone, Copy)]
struct Axis {
    limit: f64,
}

impl Axis {
    /// The upper limit itself gets an index past the last.
    fn index(self, degrees: f64, level: u32) -> u32 {
        ((degrees + self.limit) / (2.0 * self.limit) * f64::from(1 << level)) as u32
    }

    /// Where the cell at `index` begins.
    #[inline]
    fn edge(self, index: f64, level: u32) -> f64 {
        -self.limit + index / f64::from(1 << level) * (2.0 * self.limit)
    }

    #[inline]
    fn middle(self, index: u32) -> f64 {
        let [low, high] = [0.0, 1.0].map(|step| self.edge(f64::from(index) + step, FINEST_LEVEL));
        ((low + high) / 2.0).clamp(-self.limit, self.limit)
    }
}

/// One axis of a search: the center's cell, and the degrees that must be covered.
struct Span {
    axis: Axis,
    level: u32,
    index: u32,
    needed: Range<f64>,
}

impl Span {
    fn new(axis: Axis, center: f64, extent: f64, level: u32) -> Self {
        Self {
            axis,
            level,
            index: axis.index(center, level),
            needed: center - extent..center + extent,
        }
    }

    /// The index that lies `step` cells away, going round at the ends.
    fn neighbour(&self, step: i32) -> u32 {
        if step == 0 {
            self.index
        } else {
            self.index.wrapping_add_signed(step) % (1 << self.level)
        }
    }

    fn cell(&self, step: i32) -> Range<f64> {
        let index = f64::from(self.neighbour(step));
        self.axis.edge(index, self.level)..self.axis.edge(index + 1.0, self.level)
    }

    fn outgrows_neighbours(&self) -> bool {
        self.cell(1).end < self.needed.end || self.cell(-1).start > self.needed.start
    }

    fn needs(&self, step: i32) -> bool {
        match step {
            _ if self.level == 1 => true,
            1 => self.cell(0).end <= self.needed.end,
            -1 => self.cell(0).start >= self.needed.start,
            _ => true,
        }
    }
}

/// Masks of alternating stretches of 1, 2, 4, 8, 16 and 32 bits.
const STRIPES: [u64; 6] = [
    u64::MAX / 3,
    u64::MAX / 5,
    u64::MAX / 0x11,
    u64::MAX / 0x101,
    u64::MAX / 0x1_0001,
    u64::MAX / 0x1_0000_0001,
];

fn interleave(column: u32, row: u32) -> u64 {
    let spread = |index: u32| {
        (0..5).rfold(u64::from(index), |bits, step| (bits | bits << (1 << step)) & STRIPES[step])
    };
    spread(column) << 1 | spread(row)
}

#[inline]
fn even_bits(bits: u64) -> u32 {
    (0..5).fold(bits & STRIPES[0], |bits, step| (bits | bits >> (1 << step)) & STRIPES[step + 1])
        as u32
}

fn finest_cell(point: Point, latitude: Axis) -> u64 {
    let column = LONGITUDE.index(point.longitude, FINEST_LEVEL);
    interleave(column, latitude.index(point.latitude, FINEST_LEVEL))
}

pub fn covers(point: Point) -> bool {
    point.longitude.abs() <= LONGITUDE.limit && point.latitude.abs() <= LATITUDE.limit
}

pub fn score_of(point: Point) -> f64 {
    finest_cell(point, LATITUDE) as f64
}

/// The middle of a score's cell. Any score gives some point.
#[inline]
pub fn point_of(score: f64) -> Point {
    let bits = if score < 0.0 { score as i64 as u64 } else { score as u64 };
    Point {
        longitude: LONGITUDE.middle(even_bits(bits >> 1)),
        latitude: LATITUDE.middle(even_bits(bits)),
    }
}

pub fn standard_hash(point: Point) -> [u8; 11] {
    const DIGITS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
    let bits = finest_cell(point, STANDARD_LATITUDE);
    // Too few bits are left for the last digit, which is always 0.
    let shift = |digit: usize| (2 * FINEST_LEVEL as usize).checked_sub(5 * (digit + 1));
    std::array::from_fn(|digit| DIGITS[shift(digit).map_or(0, |by| (bits >> by) as usize % 32)])
}

/// The finest level at which a cell and its neighbours are likely to cover a region.
fn level_for(region: Region) -> u32 {
    let reaches = std::iter::successors(Some(region.reach_meters()), |reach| Some(reach * 2.0));
    let doublings = reaches.take(32).take_while(|&reach| reach < HALF_EQUATOR_METERS).count();
    let narrow = NARROW_LATITUDES.iter().filter(|&&past| region.center.latitude.abs() > past);
    (doublings.saturating_sub(1 + narrow.count()) as u32).clamp(1, FINEST_LEVEL)
}

/// Up to nine distinct ranges of scores that hold the places in a region.
pub fn cells_around(region: Region) -> SmallVec<[Range<f64>; 9]> {
    let (Region { center, .. }, extent) = (region, region.extent());
    let spans = |level| {
        let columns = Span::new(LONGITUDE, center.longitude, extent.longitude, level);
        [columns, Span::new(LATITUDE, center.latitude, extent.latitude, level)]
    };
    let mut level = level_for(region);
    level -= u32::from(level > 1 && spans(level).iter().any(Span::outgrows_neighbours));
    let ([columns, rows], mut cells) = (spans(level), SmallVec::new());
    for (east, north) in NEIGHBOURS {
        let cell = interleave(columns.neighbour(east), rows.neighbour(north));
        let [start, end] =
            [cell, cell + 1].map(|cell| (cell << (2 * (FINEST_LEVEL - level))) as f64);
        if columns.needs(east) && rows.needs(north) && !cells.contains(&(start..end)) {
            cells.push(start..end);
        }
    }
    cells
}

#[cfg(test)]
mod tests {
    use super::super::sphere::Shape;
    use super::*;

    #[test]
    fn the_cells_hold_every_place_in_a_region() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut within, mut signed) = (0, || rng.f64() * 2.0 - 1.0);
        for round in 0..4_000 {
            let center = Point { longitude: signed() * 180.0, latitude: signed() * 80.0 };
            let size = 10f64.powf(3.0 + signed() * 2.5);
            let shape = match round % 2 {
                0 => Shape::Circle { radius: size },
                _ => Shape::Box { half_width: size, half_height: size * signed().abs() },
            };
            let region = Region { center, shape };
            let (cells, extent) = (cells_around(region), region.extent());
            for _ in 0..20 {
                let longitude = center.longitude + signed() * extent.longitude * 1.1;
                let latitude = center.latitude + signed() * extent.latitude * 1.1;
                let score =
                    score_of(Point { longitude: (longitude + 540.0) % 360.0 - 180.0, latitude });
                if region.meters_to(point_of(score)).is_some() {
                    within += 1;
                    assert!(cells.iter().any(|cell| cell.contains(&score)), "{region:?} {score}");
                }
            }
        }
        assert!(within > 20_000);
    }
}
