//! Reads a serde type out of a [`Node`].

use std::fmt::Display;

use coven_model::Refusal;
use serde::{
    Deserialize,
    de::{
        self, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess, Visitor,
        value::MapAccessDeserializer,
    },
};

use super::{
    Node,
    node::unknown,
    scalar,
    tree::{Tree, Value},
};

impl Node<'_> {
    pub fn deserialize<T: de::DeserializeOwned>(&self) -> Result<T, Refusal> {
        <T as Deserialize>::deserialize(Reader(self.clone())).map_err(|error| error.at(self))
    }
}

/// serde makes errors without a place. The innermost node that sees one gives it its own.
#[derive(Debug)]
enum Error {
    Loose(Refusal),
    Placed(Refusal),
}

impl Error {
    fn at(self, node: &Node) -> Refusal {
        match self {
            Self::Loose(refusal) => node.locate(refusal),
            Self::Placed(refusal) => refusal,
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Placed(refusal)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Loose(refusal) | Self::Placed(refusal)) = self;
        refusal.fmt(f)
    }
}

impl std::error::Error for Error {}

/// None of these repeats the value, which may be a secret.
impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::Loose(Refusal::invalid(message.to_string()))
    }

    fn invalid_type(_: de::Unexpected, wanted: &dyn de::Expected) -> Self {
        Self::custom(format_args!("expected {wanted}"))
    }

    fn invalid_value(found: de::Unexpected, wanted: &dyn de::Expected) -> Self {
        Self::invalid_type(found, wanted)
    }

    fn unknown_variant(typed: &str, known: &'static [&'static str]) -> Self {
        Self::Loose(unknown("value", typed, known))
    }

    fn unknown_field(typed: &str, known: &'static [&'static str]) -> Self {
        Self::Loose(unknown("key", typed, known))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format_args!("{key:?} is missing"))
    }
}

struct Reader<'a>(Node<'a>);

macro_rules! read_as {
    ($($($method:ident)+ => $visit:ident($read:ident);)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.placed(visitor.$visit(self.0.$read()?))
        }
    )+)*};
}

impl<'a> Reader<'a> {
    fn placed<T>(&self, outcome: Result<T, Error>) -> Result<T, Error> {
        outcome.map_err(|error| Error::Placed(error.at(&self.0)))
    }

    fn entries(&self) -> Result<Entries<'a>, Error> {
        Ok(Entries { rest: self.0.map()?.into_iter(), value: None })
    }
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = match &self.0.tree.value {
            Value::List(_) => return self.deserialize_seq(visitor),
            Value::Map(_) => return self.deserialize_map(visitor),
            Value::Scalar { plain: false, .. } => return self.deserialize_str(visitor),
            Value::Scalar { text, .. } => text,
        };
        let whole = scalar::integer(text);
        self.placed(if self.0.is_null() {
            visitor.visit_unit()
        } else if let Some(value) = scalar::boolean(text) {
            visitor.visit_bool(value)
        } else if let Some(value) = whole.and_then(|whole| whole.try_into().ok()) {
            visitor.visit_u64(value)
        } else if let Some(value) = whole.and_then(|whole| whole.try_into().ok()) {
            visitor.visit_i64(value)
        } else if let Some(value) = scalar::float(text) {
            visitor.visit_f64(value)
        } else {
            visitor.visit_str(text)
        })
    }

    read_as! {
        deserialize_bool => visit_bool(boolean);
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 => visit_i64(integer);
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 => visit_u64(integer);
        deserialize_f32 deserialize_f64 => visit_f64(float);
        deserialize_char deserialize_str deserialize_string deserialize_identifier => visit_str(text);
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let mut items = Items(self.0.list()?.into_iter());
        let value = self.placed(visitor.visit_seq(&mut items))?;
        items.0.next().map_or(Ok(value), |extra| Err(extra.refuse("the list is too long").into()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.placed(visitor.visit_map(self.entries()?))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.placed(match &self.0.tree.value {
            Value::Map(entries) if entries.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(self.entries()?))
            }
            _ => visitor.visit_enum(self.0.text()?.into_deserializer()),
        })
    }

    serde::forward_to_deserialize_any! {
        bytes byte_buf unit unit_struct tuple tuple_struct ignored_any
    }
}

struct Items<'a>(std::vec::IntoIter<Node<'a>>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        let Some(item) = self.0.next() else { return Ok(None) };
        Ok(Some(seed.deserialize(Reader(item.clone())).map_err(|error| error.at(&item))?))
    }
}

struct Entries<'a> {
    rest: std::vec::IntoIter<(&'a str, Node<'a>)>,
    value: Option<Node<'a>>,
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        let tree = Tree::scalar(value.tree.line, key.into(), false);
        let key = seed.deserialize(Reader(value.with_tree(&tree)));
        let key = key.map_err(|error| error.at(&value))?;
        self.value = Some(value);
        Ok(Some(key))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let value = self.value.take().ok_or_else(|| <Error as de::Error>::custom("no value"))?;
        Ok(seed.deserialize(Reader(value.clone())).map_err(|error| error.at(&value))?)
    }
}
