//! Predicates from text, by recursive descent.
//!
//! `not` binds tighter than `and`, and `and` tighter than `or`. The spellings of C, Python and SQL
//! are all understood, as is a range such as `0.5 < pt <= 2`.

use std::str::FromStr;

use super::{Comparison, Literal, MAX_PREDICATE_DEPTH, Predicate, PredicateError};

type Parsed<T> = Result<T, PredicateError>;

const COMPARISONS: [(&str, Comparison); 8] = [
    ("==", Comparison::Equal),
    ("!=", Comparison::NotEqual),
    ("<>", Comparison::NotEqual),
    ("<=", Comparison::LessOrEqual),
    (">=", Comparison::GreaterOrEqual),
    ("<", Comparison::Less),
    (">", Comparison::Greater),
    ("=", Comparison::Equal),
];

impl FromStr for Predicate {
    type Err = PredicateError;

    fn from_str(text: &str) -> Parsed<Self> {
        let mut parser = Parser { text, rest: text.trim_start() };
        let predicate = parser.any_of(0)?;
        if parser.rest.is_empty() { Ok(predicate) } else { Err(parser.expected("`and` or `or`")) }
    }
}

#[derive(Clone)]
enum Operand {
    Column(String),
    Literal(Literal),
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn any_of(&mut self, depth: usize) -> Parsed<Predicate> {
        let mut terms = vec![self.all_of(depth)?];
        while self.keyword("or") || self.symbol("||") {
            terms.push(self.all_of(depth)?);
        }
        Ok(joined(terms, Predicate::Or))
    }

    fn all_of(&mut self, depth: usize) -> Parsed<Predicate> {
        let mut terms = vec![self.term(depth)?];
        while self.keyword("and") || self.symbol("&&") {
            terms.push(self.term(depth)?);
        }
        Ok(joined(terms, Predicate::And))
    }

    fn term(&mut self, depth: usize) -> Parsed<Predicate> {
        if depth > MAX_PREDICATE_DEPTH {
            return Err(PredicateError::too_deep());
        }
        if self.keyword("not") || self.symbol("!") {
            return Ok(!self.term(depth + 1)?);
        }
        if self.symbol("(") {
            let inner = self.any_of(depth + 1)?;
            return if self.symbol(")") { Ok(inner) } else { Err(self.expected("`)`")) };
        }
        if self.keyword("true") {
            return Ok(Predicate::All);
        }
        self.comparisons()
    }

    fn comparisons(&mut self) -> Parsed<Predicate> {
        let mut left = self.operand()?;
        let mut terms = Vec::new();
        while let Some(&(_, comparison)) = COMPARISONS.iter().find(|(symbol, _)| self.symbol(symbol)) {
            let before_right = self.rest;
            let right = self.operand()?;
            terms.push(match (left, right.clone()) {
                (Operand::Column(name), Operand::Literal(value)) => {
                    Predicate::Compare(name.into(), comparison, value)
                }
                (Operand::Literal(value), Operand::Column(name)) => {
                    Predicate::Compare(name.into(), mirrored(comparison), value)
                }
                (left, _) => {
                    self.rest = before_right;
                    let is_column = matches!(left, Operand::Column(_));
                    return Err(self.expected(if is_column {
                        "a number, or text in quotes"
                    } else {
                        "a column"
                    }));
                }
            });
            left = right;
        }
        if terms.is_empty() {
            return Err(self.expected("one of == != < <= > >="));
        }
        Ok(joined(terms, Predicate::And))
    }

    fn operand(&mut self) -> Parsed<Operand> {
        match self.rest.chars().next() {
            Some(quote @ ('\'' | '"')) => self.quoted(quote).map(Operand::Literal),
            Some('0'..='9' | '.' | '+' | '-') => self.number().map(Operand::Literal),
            _ if self.keyword("true") => Ok(Operand::Literal(true.into())),
            _ if self.keyword("false") => Ok(Operand::Literal(false.into())),
            _ if self.keyword("inf") => Ok(Operand::Literal(f64::INFINITY.into())),
            _ if self.word().is_empty() => Err(self.expected("a column or a value")),
            _ => Ok(Operand::Column(self.advance(self.word().len()).to_owned())),
        }
    }

    fn number(&mut self) -> Parsed<Literal> {
        let continues = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
        let length = self.rest.find(|c| !continues(c)).unwrap_or(self.rest.len());
        let digits = self.rest[..length].replace('_', "");
        let literal = digits.parse().map(Literal::Int).or_else(|_| digits.parse().map(Literal::Float));
        let literal = literal.map_err(|_| self.expected("a number"))?;
        self.advance(length);
        Ok(literal)
    }

    /// A quote inside the text is written twice.
    fn quoted(&mut self, quote: char) -> Parsed<Literal> {
        let mut pieces = Vec::new();
        let mut rest = self.rest;
        while let Some(inside) = rest.strip_prefix(quote) {
            let (piece, after) = inside.split_once(quote).ok_or_else(|| self.expected("a closing quote"))?;
            pieces.push(piece);
            rest = after;
        }
        self.rest = rest.trim_start();
        Ok(pieces.join(&quote.to_string()).into())
    }

    fn word(&self) -> &'a str {
        let end = self.rest.find(|c: char| !c.is_alphanumeric() && c != '_');
        &self.rest[..end.unwrap_or(self.rest.len())]
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.word().eq_ignore_ascii_case(keyword) && !self.advance(keyword.len()).is_empty()
    }

    fn symbol(&mut self, symbol: &str) -> bool {
        self.rest.starts_with(symbol) && !self.advance(symbol.len()).is_empty()
    }

    fn advance(&mut self, bytes: usize) -> &'a str {
        let (passed, rest) = self.rest.split_at(bytes);
        self.rest = rest.trim_start();
        passed
    }

    fn expected(&self, what: &str) -> PredicateError {
        if self.rest.is_empty() {
            return PredicateError(format!("expected {what} at the end of the predicate"));
        }
        let position = self.text[..self.text.len() - self.rest.len()].chars().count() + 1;
        let found: String = self.rest.chars().take(20).collect();
        PredicateError(format!(
            "expected {what} at character {position} of the predicate, where `{found}` stands"
        ))
    }
}

fn joined(mut terms: Vec<Predicate>, join: fn(Vec<Predicate>) -> Predicate) -> Predicate {
    if terms.len() == 1 { terms.remove(0) } else { join(terms) }
}

fn mirrored(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Less => Comparison::Greater,
        Comparison::LessOrEqual => Comparison::GreaterOrEqual,
        Comparison::Greater => Comparison::Less,
        Comparison::GreaterOrEqual => Comparison::LessOrEqual,
        symmetric => symmetric,
    }
}
