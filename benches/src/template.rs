//! Requests spelled as text, in which `$` words stand for data.

use crate::data::pick;
use crate::exchange::Part::{self, Key, Name, Number, Value, Word};
use crate::exchange::{Exchange, Hole};

/// How many keys there are, and how many elements each may have.
#[derive(Clone, Copy)]
pub struct Shape {
    pub keys: u64,
    pub elements: u64,
}

#[derive(Clone, Copy)]
enum Blank<'a> {
    Word(&'a str),
    /// `$key`, and `$other`, which is chosen independently.
    Key,
    OtherKey,
    /// `$member` is 8 bytes of text, and `$index` its number.
    Member,
    Index,
    /// `$value` and `$number` are new for each operation.
    Value,
    Number,
    /// `$degrees` lies between 10 and 11.
    Degrees,
}

/// One or more commands, with `;` between them. Any reply but an error will do.
pub struct Template<'a>(Vec<Vec<Blank<'a>>>);

impl<'a> Template<'a> {
    pub fn new(text: &'a str) -> Self {
        let blank = |word| match word {
            "$key" => Blank::Key,
            "$other" => Blank::OtherKey,
            "$member" => Blank::Member,
            "$index" => Blank::Index,
            "$value" => Blank::Value,
            "$number" => Blank::Number,
            "$degrees" => Blank::Degrees,
            word => Blank::Word(word),
        };
        Self(
            text.split(';')
                .map(|command| command.split_whitespace().map(blank).collect())
                .collect(),
        )
    }

    /// Goes through the keys in turn, and so through each key's elements once.
    pub fn send_in_turn(&self, exchange: &mut Exchange, shape: Shape, number: u64) {
        self.send(exchange, shape, number, (number % shape.keys, number / shape.keys));
    }

    pub fn send_at_random(&self, exchange: &mut Exchange, shape: Shape, number: u64) {
        let chosen = pick(number, shape.keys * shape.elements);
        self.send(exchange, shape, !number, (chosen % shape.keys, chosen / shape.keys));
    }

    pub fn send(
        &self,
        exchange: &mut Exchange,
        shape: Shape,
        number: u64,
        (key, element): (u64, u64),
    ) {
        let mut draws = (1..).map(|draw: u64| number.wrapping_mul(31).wrapping_add(draw << 40));
        let mut random = |limit| pick(draws.next().expect("endless"), limit);
        for command in &self.0 {
            let parts = command.iter().map(|blank| -> Part {
                match *blank {
                    Blank::Word(word) => Word(word),
                    Blank::Key => Key(key),
                    Blank::OtherKey => Key(random(shape.keys)),
                    Blank::Member => Value(element),
                    Blank::Index => Number(element),
                    Blank::Value => Value(number),
                    Blank::Number => Number(random(1_000_000)),
                    Blank::Degrees => Name("10.", 100_000 + random(900_000)),
                }
            });
            exchange.send_list(&[], parts).expect(&[Hole::Success.into()]);
        }
    }
}
