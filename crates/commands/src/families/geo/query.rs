//! The arguments of GEOSEARCH and of the older GEORADIUS commands.

use values::SortedSetView;

use super::sphere::{Point, Region, Shape};
use super::{grid, point, unit};
use crate::{Args, Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// The center and the radius come first.
    Radius {
        from_member: bool,
        may_store: bool,
    },
    Search,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    NearestFirst,
    FarthestFirst,
}

/// What a reply says of each place, besides its name.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Details {
    pub distance: bool,
    pub hash: bool,
    pub coordinates: bool,
}

#[derive(Default)]
pub struct Query<'a> {
    center: Option<Point>,
    shape: Option<Shape>,
    /// The meters in one unit of the distances.
    pub unit: f64,
    pub order: Option<Order>,
    pub count: Option<usize>,
    /// Whether the first `count` places that are found will do.
    pub takes_any: bool,
    pub details: Details,
    pub destination: Option<&'a [u8]>,
    pub stores_distances: bool,
}

impl<'a> Query<'a> {
    /// `args` follow the key of `set`, and `destination` is the key that came before that one.
    pub fn parse(
        mut args: Args<'a>,
        syntax: Syntax,
        set: Option<SortedSetView>,
        destination: Option<&'a [u8]>,
    ) -> Result<Self> {
        let mut query = Self { destination, ..Self::default() };
        match syntax {
            Syntax::Search => {}
            // Redis doesn't look at these if the key is missing.
            Syntax::Radius { from_member: true, .. } if set.is_none() => drop(args.words(3)),
            Syntax::Radius { from_member, .. } => {
                query.center =
                    Some(if from_member { place(&mut args, set)? } else { point(&mut args)? });
                query.read_circle(&mut args)?;
            }
        }
        let mut is_from_member = None;
        while args.remaining() > 0 {
            let is_known = query.read_common_option(&mut args)?
                || match syntax {
                    Syntax::Radius { may_store, .. } => may_store && query.read_store(&mut args),
                    Syntax::Search => {
                        query.read_search_option(&mut args, set, &mut is_from_member)?
                    }
                };
            if !is_known {
                return Err(Error::SYNTAX);
            }
        }
        query.check(syntax, args.request().at(0)).map(|()| query)
    }

    /// There is one whenever the key exists.
    pub fn region(&self) -> Option<Region> {
        Some(Region { center: self.center?, shape: self.shape? })
    }

    fn read_common_option(&mut self, args: &mut Args) -> Result<bool> {
        const ORDERS: &[(&str, Order)] =
            &[("ASC", Order::NearestFirst), ("DESC", Order::FarthestFirst)];
        let Details { distance, hash, coordinates } = &mut self.details;
        let any = &mut self.takes_any;
        let flags =
            [("WITHDIST", distance), ("WITHHASH", hash), ("WITHCOORD", coordinates), ("ANY", any)];
        if let Some((_, is_set)) = flags.into_iter().find(|(keyword, _)| args.flag(keyword)) {
            *is_set = true;
        } else if let Some(order) = args.choice(ORDERS) {
            self.order = Some(order);
        } else if args.option("COUNT", 1) {
            let count = usize::try_from(args.integer()?).ok().filter(|&count| count > 0);
            self.count = Some(count.ok_or(Error::new("ERR COUNT must be > 0"))?);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn read_store(&mut self, args: &mut Args<'a>) -> bool {
        let stores_distances = args.option("STOREDIST", 1);
        let is_found = stores_distances || args.option("STORE", 1);
        if is_found {
            (self.destination, self.stores_distances) = (args.next(), stores_distances);
        }
        is_found
    }

    /// An option may be repeated, but not joined by its alternative.
    fn read_search_option(
        &mut self,
        args: &mut Args,
        set: Option<SortedSetView>,
        is_from_member: &mut Option<bool>,
    ) -> Result<bool> {
        let is_box = self.shape.map(|shape| matches!(shape, Shape::Box { .. }));
        if self.destination.is_some() && args.flag("STOREDIST") {
            self.stores_distances = true;
        } else if *is_from_member != Some(false) && args.option("FROMMEMBER", 1) {
            (self.center, *is_from_member) = (Some(place(args, set)?), Some(true));
        } else if *is_from_member != Some(true) && args.option("FROMLONLAT", 2) {
            (self.center, *is_from_member) = (Some(point(args)?), Some(false));
        } else if is_box != Some(true) && args.option("BYRADIUS", 2) {
            self.read_circle(args)?;
        } else if is_box != Some(false) && args.option("BYBOX", 3) {
            self.read_box(args)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn read_circle(&mut self, args: &mut Args) -> Result {
        let radius = length(args, "ERR need numeric radius")?;
        if radius < 0.0 {
            return Err(Error::new("ERR radius cannot be negative"));
        }
        self.unit = unit(args)?;
        self.shape = Some(Shape::Circle { radius: radius * self.unit });
        Ok(())
    }

    fn read_box(&mut self, args: &mut Args) -> Result {
        let width = length(args, "ERR need numeric width")?;
        let height = length(args, "ERR need numeric height")?;
        if width < 0.0 || height < 0.0 {
            return Err(Error::new("ERR height or width cannot be negative"));
        }
        self.unit = unit(args)?;
        let [half_width, half_height] = [width, height].map(|side| side * self.unit / 2.0);
        self.shape = Some(Shape::Box { half_width, half_height });
        Ok(())
    }

    fn check(&self, syntax: Syntax, name: &[u8]) -> Result {
        let is_search = syntax == Syntax::Search;
        Err(if self.destination.is_some() && self.details != Details::default() {
            let what = if is_search { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            format!("ERR {what} is not compatible with WITHDIST, WITHHASH and WITHCOORD options")
                .into()
        } else if is_search && self.center.is_none() {
            Error::quoting(
                "ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for {}",
                &[name],
            )
        } else if is_search && self.shape.is_none() {
            Error::quoting("ERR exactly one of BYRADIUS and BYBOX can be specified for {}", &[name])
        } else if self.takes_any && self.count.is_none() {
            Error::new("ERR the ANY argument requires COUNT argument")
        } else {
            return Ok(());
        })
    }
}

fn length(args: &mut Args, error: &'static str) -> Result<f64> {
    resp::parse_double(args.bytes()?).ok_or(Error::new(error))
}

/// Where the member that comes next is. With no set to search, anywhere will do.
fn place(args: &mut Args, set: Option<SortedSetView>) -> Result<Point> {
    let member = args.bytes()?;
    let found = set.map_or(Some(Point::default()), |set| set.score(member).map(grid::point_of));
    found.ok_or(Error::new("ERR could not decode requested zset member"))
}
