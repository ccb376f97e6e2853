//! Distances and regions on a round earth. Clients compare distances digit for digit, so the radius
//! and the order of each formula's operations are Redis's.

const EARTH_RADIUS_METERS: f64 = 6_372_797.560_856;
const RADIANS_PER_DEGREE: f64 = std::f64::consts::PI / 180.0;

/// In degrees.
#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

fn radians(degrees: f64) -> f64 {
    degrees * RADIANS_PER_DEGREE
}

impl Point {
    /// Along a great circle, by the haversine formula.
    pub fn meters_to(self, other: Self) -> f64 {
        let half_sine = |from: f64, to: f64| ((radians(to) - radians(from)) / 2.0).sin();
        let across = half_sine(self.longitude, other.longitude);
        if across == 0.0 {
            return self.meters_to_latitude(other.latitude);
        }
        let along = half_sine(self.latitude, other.latitude);
        let narrowing = radians(self.latitude).cos() * radians(other.latitude).cos();
        let haversine = along * along + narrowing * across * across;
        2.0 * EARTH_RADIUS_METERS * haversine.sqrt().min(1.0).asin()
    }

    fn meters_to_latitude(self, latitude: f64) -> f64 {
        EARTH_RADIUS_METERS * (radians(latitude) - radians(self.latitude)).abs()
    }
}

/// Its sizes are in meters.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Circle { radius: f64 },
    Box { half_width: f64, half_height: f64 },
}

#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub center: Point,
    pub shape: Shape,
}

impl Region {
    /// A point's distance from the center, if it lies within.
    #[inline]
    pub fn meters_to(self, point: Point) -> Option<f64> {
        // This needs no trigonometry, and rules out many.
        let north_south = self.center.meters_to_latitude(point.latitude);
        match self.shape {
            // The margin leaves close cases to the one formula.
            Shape::Circle { radius } if north_south > radius * 1.001 => None,
            Shape::Circle { radius } => Some(self.center.meters_to(point)).filter(|&m| m <= radius),
            Shape::Box { half_width, half_height } => {
                let abreast = Point { longitude: self.center.longitude, ..point };
                let is_within =
                    north_south <= half_height && point.meters_to(abreast) <= half_width;
                is_within.then(|| self.center.meters_to(point))
            }
        }
    }

    /// How far its farthest point is from the center.
    pub fn reach_meters(self) -> f64 {
        match self.shape {
            Shape::Circle { radius } => radius,
            Shape::Box { half_width, half_height } => half_width.hypot(half_height),
        }
    }

    /// How many degrees of longitude and of latitude it extends to either side of the center.
    pub fn extent(self) -> Point {
        let (across, along) = match self.shape {
            Shape::Circle { radius } => (radius, radius),
            Shape::Box { half_width, half_height } => (half_width, half_height),
        };
        let latitude = along / EARTH_RADIUS_METERS / RADIANS_PER_DEGREE;
        // A degree of longitude is shortest at the edge that is nearer to a pole.
        let narrowing = radians(self.center.latitude.abs() + latitude).cos();
        Point { longitude: across / EARTH_RADIUS_METERS / narrowing / RADIANS_PER_DEGREE, latitude }
    }
}
