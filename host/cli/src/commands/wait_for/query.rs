//! The language of `wait-for --query`.

use std::{cmp::Ordering, iter::Peekable, str::FromStr, vec};

use coven_model::{Refusal, text};
use serde_json::{Map, Value};

/// This also bounds how deeply a query nests.
const MAX_TOKENS: usize = 500;

const SYMBOLS: [&str; 13] =
    ["&&", "||", "==", "!=", "<=", ">=", "=>", "<", ">", "(", ")", ",", "."];

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 3] = [&["||"], &["&&"], &["==", "!=", "<=", ">=", "<", ">"]];

/// The names that a query may use.
pub type Scope = Map<String, Value>;

#[derive(Clone, Debug)]
pub enum Query {
    Literal(Value),
    Name(String),
    Field(Box<Query>, String),
    Operation(Box<Query>, &'static str, Box<Query>),
    Call(String, Vec<Query>),
    Lambda(String, Box<Query>),
}

#[derive(Debug, PartialEq)]
enum Token {
    Literal(Value),
    Name(String),
    Symbol(&'static str),
}

fn bad(message: impl Into<String>) -> Refusal {
    Refusal::invalid(message).hint("`coven help wait-for` describes queries")
}

fn tokens(mut rest: &str) -> Result<Vec<Token>, Refusal> {
    let mut all = Vec::new();
    while let Some(first) = rest.trim_start().chars().next() {
        rest = rest.trim_start();
        let span =
            |fits: fn(char) -> bool| rest.split_at(rest.find(|c| !fits(c)).unwrap_or(rest.len()));
        let (token, after) = if let Some(symbol) = SYMBOLS.iter().find(|it| rest.starts_with(**it))
        {
            (Token::Symbol(symbol), &rest[symbol.len()..])
        } else if first == '"' || first == '\'' {
            let (text, after) =
                rest[1..].split_once(first).ok_or_else(|| bad("a quote is not closed"))?;
            (Token::Literal(text.into()), after)
        } else if first.is_ascii_digit() {
            let (digits, after) = span(|c| c.is_ascii_digit() || c == '.');
            let number: f64 =
                digits.parse().map_err(|_| bad(format!("{digits} is not a number")))?;
            (Token::Literal(number.into()), after)
        } else if first.is_ascii_alphabetic() || first == '_' {
            let (word, after) = span(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
            let truth = word.parse::<bool>().map(|truth| Token::Literal(truth.into()));
            (truth.unwrap_or_else(|_| Token::Name(word.into())), after)
        } else {
            return Err(bad(format!("a query cannot have {first:?} there")));
        };
        all.push(token);
        if all.len() > MAX_TOKENS {
            return Err(bad(format!("the query has over {MAX_TOKENS} parts")));
        }
        rest = after;
    }
    Ok(all)
}

struct Parser(Peekable<vec::IntoIter<Token>>);

impl Parser {
    fn take(&mut self, symbol: &'static str) -> bool {
        self.0.next_if_eq(&Token::Symbol(symbol)).is_some()
    }

    fn close(&mut self) -> Result<(), Refusal> {
        self.take(")").then_some(()).ok_or_else(|| bad("a bracket is not closed"))
    }

    fn expression(&mut self, level: usize) -> Result<Query, Refusal> {
        let Some(operators) = OPERATORS.get(level) else { return self.operand() };
        let mut left = self.expression(level + 1)?;
        while let Some(operator) = operators.iter().copied().find(|operator| self.take(operator)) {
            left = Query::Operation(left.into(), operator, self.expression(level + 1)?.into());
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Query, Refusal> {
        let mut operand = match self.0.next() {
            Some(Token::Literal(value)) => Query::Literal(value),
            Some(Token::Name(name)) if self.take("=>") => {
                Query::Lambda(name, self.expression(0)?.into())
            }
            Some(Token::Name(name)) if self.take("(") => {
                let mut arguments = vec![self.expression(0)?];
                while self.take(",") {
                    arguments.push(self.expression(0)?);
                }
                self.close().map(|()| Query::Call(name, arguments))?
            }
            Some(Token::Name(name)) => Query::Name(name),
            Some(Token::Symbol("(")) => {
                let inner = self.expression(0)?;
                self.close().map(|()| inner)?
            }
            Some(Token::Symbol(symbol)) => {
                return Err(bad(format!("no value comes before {symbol}")));
            }
            None => return Err(bad("the query ends too soon")),
        };
        while self.take(".") {
            let Some(Token::Name(field)) = self.0.next() else {
                return Err(bad("a name must follow a dot"));
            };
            operand = Query::Field(operand.into(), field);
        }
        Ok(operand)
    }
}

impl FromStr for Query {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let mut parser = Parser(tokens(text)?.into_iter().peekable());
        let query = parser.expression(0)?;
        match parser.0.next() {
            None => Ok(query),
            Some(_) => Err(bad("an operator is missing, or a bracket was not opened")),
        }
    }
}

fn look_up(scope: &Scope, name: &str) -> Result<Value, Refusal> {
    scope.get(name).cloned().ok_or_else(|| {
        Refusal::invalid(format!("the query names {name:?}, which is unknown there"))
            .hint(format!("it may name {}", text::list(scope.keys())))
            .suggest(name, scope.keys())
    })
}

fn compare(left: &Value, right: &Value) -> Result<Ordering, Refusal> {
    let order = match (left, right) {
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
        _ => left.as_f64().zip(right.as_f64()).map(|(a, b)| a.total_cmp(&b)),
    };
    order.ok_or_else(|| bad("the query compares values of different kinds"))
}

impl Query {
    /// Every part is worked out, so that a slip shows at once and not when the model has changed.
    pub fn holds(&self, scope: &Scope) -> Result<bool, Refusal> {
        self.value(scope)?.as_bool().ok_or_else(|| bad("the query has a value for a condition"))
    }

    fn value(&self, scope: &Scope) -> Result<Value, Refusal> {
        Ok(match self {
            Self::Literal(value) => value.clone(),
            Self::Name(name) => look_up(scope, name)?,
            Self::Field(of, name) => match of.value(scope)? {
                Value::Object(fields) => look_up(&fields, name)?,
                _ => return Err(bad(format!("what comes before .{name} has no fields"))),
            },
            Self::Operation(a, "&&", b) => (a.holds(scope)? & b.holds(scope)?).into(),
            Self::Operation(a, "||", b) => (a.holds(scope)? | b.holds(scope)?).into(),
            Self::Operation(a, operator, b) => match compare(&a.value(scope)?, &b.value(scope)?)? {
                Ordering::Less => ["<", "<=", "!="].contains(operator).into(),
                Ordering::Equal => ["==", "<=", ">="].contains(operator).into(),
                Ordering::Greater => [">", ">=", "!="].contains(operator).into(),
            },
            Self::Call(function, arguments) => call(function, arguments, scope)?,
            Self::Lambda(..) => return Err(bad("=> belongs in the second argument of forEach")),
        })
    }
}

fn call(function: &str, arguments: &[Query], scope: &Scope) -> Result<Value, Refusal> {
    let misused = || {
        Refusal::invalid(format!("the query cannot call {function} like that")).hint(
            "there are len(LIST), forEach(LIST, NAME => CONDITION), startsWith(TEXT, TEXT) and \
             endsWith(TEXT, TEXT)",
        )
    };
    let [first, rest @ ..] = arguments else { return Err(misused()) };
    Ok(match (function, first.value(scope)?, rest) {
        ("len", Value::Array(items), []) => items.len().into(),
        ("len", Value::String(text), []) => text.len().into(),
        ("startsWith" | "endsWith", Value::String(text), [part]) => {
            let Value::String(part) = part.value(scope)? else { return Err(misused()) };
            let starts = function == "startsWith";
            Value::Bool(if starts { text.starts_with(&part) } else { text.ends_with(&part) })
        }
        ("forEach", Value::Array(items), [Query::Lambda(name, condition)]) => {
            // False of nothing, so that it waits for units that are yet to be made.
            let (mut inner, mut all) = (scope.clone(), !items.is_empty());
            for item in items {
                inner.insert(name.clone(), item);
                all &= condition.holds(&inner)?;
            }
            all.into()
        }
        _ => return Err(misused()),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn holds(query: &str) -> Result<bool, String> {
        let units = json!([{"name": "db/0", "agent-status": "idle"}, {"name": "db/1", "agent-status": "lost"}]);
        let scope = json!({"status": "active", "exposed": false, "units": units, "machines": []});
        let answer = query.parse::<Query>().and_then(|it| it.holds(scope.as_object().unwrap()));
        answer.map_err(|refusal| refusal.message)
    }

    #[test]
    fn queries_mean_what_they_say() {
        for (query, expected) in [
            (r#"status=="active""#, true),
            ("status != 'active' || exposed", false),
            ("true || false && false", true),
            ("(true || false) && false", false),
            ("len(units) >= 2 && len(units) < 2.5 && exposed == false", true),
            ("forEach(units, u => startsWith(u.name, 'db/') && status == 'active')", true),
            ("forEach(units, u => u.agent-status == 'idle')", false),
            ("forEach(units, u => endsWith(u.name, '0'))", false),
            ("forEach(machines, m => true)", false),
        ] {
            assert_eq!(holds(query), Ok(expected), "{query}");
        }
    }

    #[test]
    fn a_slip_is_refused_rather_than_waited_on() {
        for (query, complaint) in [
            ("", "ends too soon"),
            ("status = 'active'", "cannot have '='"),
            ("status == 'active", "quote is not closed"),
            ("status == active", "names \"active\""),
            ("false && staus == ''", "names \"staus\""),
            ("len(units) == '2'", "different kinds"),
            ("status", "a value for a condition"),
            ("size(units) > 1", "cannot call size"),
            ("(true", "bracket is not closed"),
            ("true true", "operator is missing"),
            (&"(".repeat(100_000), "over 500 parts"),
        ] {
            assert!(holds(query).unwrap_err().contains(complaint), "{complaint}");
        }
    }
}
