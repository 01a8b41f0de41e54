//! A command line with GNU parallel's replacement strings, and the commands that it stands for.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use spidercube::{Bytes, Failure, Row};

/// Comes before each list of items.
const SEPARATOR: &str = ":::";
/// Far more than any farm gets through, and a sign of lists that were not meant to be combined.
const MOST_COMMANDS: u64 = 1 << 32;

/// What a replacement string takes of an item.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Whole,
    WithoutExtension,
    Name,
    Stem,
    Folder,
}

#[derive(Debug, PartialEq)]
enum Piece {
    Text(Vec<u8>),
    /// That of one list, counted from 0, or of all.
    Item(Option<usize>, Part),
    Number,
}

/// A command line, and the lists whose combinations fill it.
pub struct Template {
    /// As it was given.
    pub(crate) line: Vec<OsString>,
    words: Vec<Vec<Piece>>,
    lists: Vec<Vec<OsString>>,
}

/// One command to run.
#[derive(Row)]
pub struct Command {
    /// Its items, with spaces between them.
    pub(crate) item: String,
    /// Each ends with a NUL.
    pub(crate) words: Bytes,
}

impl Template {
    /// From the words of a command and its lists. `first_list` comes before those.
    pub fn new(arguments: &[OsString], first_list: Option<Vec<OsString>>) -> Result<Self, Failure> {
        let mut parts = arguments.split(|word| word == SEPARATOR);
        let line = parts.next().unwrap_or_default().to_vec();
        let lists: Vec<Vec<OsString>> = first_list.into_iter().chain(parts.map(<[_]>::to_vec)).collect();
        let mut words: Vec<Vec<Piece>> = line.iter().map(|word| parse(word.as_bytes())).collect();
        if words.iter().flatten().all(|piece| matches!(piece, Piece::Text(_))) {
            words.push(vec![Piece::Item(None, Part::Whole)]);
        }
        let named = words
            .iter()
            .flatten()
            .filter_map(|piece| if let Piece::Item(list, _) = piece { *list } else { None });
        let count = lists.iter().try_fold(1_u64, |count, list| count.checked_mul(list.len() as u64));
        let problem = match named.max() {
            _ if line.is_empty() => "there is no command; write it after `--`".to_owned(),
            _ if arguments.iter().any(|word| word == "::::" || word == ":::+") => {
                "`::::` and `:::+` are not known here; use `:::` or --input-list".to_owned()
            }
            _ if lists.is_empty() => {
                "there are no items; give them after `:::`, or with --input-list".to_owned()
            }
            _ if count == Some(0) => "a list after `:::` is empty".to_owned(),
            _ if count.is_none_or(|count| count > MOST_COMMANDS) => {
                format!("the lists have over {MOST_COMMANDS} combinations")
            }
            Some(list) if list >= lists.len() => {
                format!("the command has {{{}}}, but there are only {} lists", list + 1, lists.len())
            }
            _ => return Ok(Self { line, words, lists }),
        };
        Err(Failure::bad_input(problem))
    }

    /// The words before the first that has a replacement string.
    pub(crate) fn fixed_words(&self) -> &[OsString] {
        let is_fixed = |word: &&Vec<Piece>| word.iter().all(|piece| matches!(piece, Piece::Text(_)));
        &self.line[..self.words.iter().take_while(is_fixed).count()]
    }

    pub(crate) fn count(&self) -> usize {
        self.lists.iter().map(Vec::len).product()
    }

    /// One for each combination of items. The last list varies fastest.
    pub fn commands(&self) -> impl Iterator<Item = Command> {
        (0..self.count()).map(|number: usize| {
            let mut rest = number;
            let pick = |list: &'_ Vec<OsString>| (rest % list.len(), rest /= list.len()).0;
            let places: Vec<usize> = self.lists.iter().rev().map(pick).collect();
            let items = self.lists.iter().zip(places.into_iter().rev()).map(|(list, at)| list[at].as_bytes());
            self.fill(&Vec::from_iter(items), number + 1)
        })
    }

    fn fill(&self, items: &[&[u8]], number: usize) -> Command {
        let mut words = Vec::new();
        for word in &self.words {
            for piece in word {
                match *piece {
                    Piece::Text(ref text) => words.extend(text),
                    Piece::Number => words.extend(number.to_string().bytes()),
                    Piece::Item(Some(list), part) => words.extend(part.of(items[list])),
                    // Each item stays an argument of its own.
                    Piece::Item(None, part) => {
                        words.extend(Vec::from_iter(items.iter().map(|item| part.of(item))).join(&0))
                    }
                }
            }
            words.push(0);
        }
        Command { item: String::from_utf8_lossy(&items.join(&b' ')).into_owned(), words: words.into() }
    }
}

fn parse(mut word: &[u8]) -> Vec<Piece> {
    let (mut pieces, mut text) = (Vec::new(), Vec::new());
    while let Some((&first, rest)) = word.split_first() {
        let end = rest.iter().position(|&byte| byte == b'}').filter(|_| first == b'{');
        match end.and_then(|end| Some((replacement(str::from_utf8(&rest[..end]).ok()?)?, end))) {
            Some((piece, end)) => {
                pieces.extend([Piece::Text(std::mem::take(&mut text)), piece]);
                word = &rest[end + 1..];
            }
            None => {
                text.push(first);
                word = rest;
            }
        }
    }
    pieces.push(Piece::Text(text));
    pieces
}

/// What stands between braces. Anything else, such as a program for awk, is plain text.
fn replacement(inside: &str) -> Option<Piece> {
    let (list, part) = inside.split_at(inside.find(|c: char| !c.is_ascii_digit()).unwrap_or(inside.len()));
    let list = if list.is_empty() { None } else { Some(list.parse::<usize>().ok()?.checked_sub(1)?) };
    let part = match part {
        "#" if list.is_none() => return Some(Piece::Number),
        "" => Part::Whole,
        "." => Part::WithoutExtension,
        "/" => Part::Name,
        "/." => Part::Stem,
        "//" => Part::Folder,
        _ => return None,
    };
    Some(Piece::Item(list, part))
}

impl Part {
    fn of(self, item: &[u8]) -> &[u8] {
        let name = item.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
        let extension =
            item[name..].iter().rposition(|&byte| byte == b'.').map_or(item.len(), |dot| name + dot);
        match self {
            Self::Whole => item,
            Self::WithoutExtension => &item[..extension],
            Self::Name => &item[name..],
            Self::Stem => &item[name..extension],
            Self::Folder => match std::path::Path::new(OsStr::from_bytes(item)).parent() {
                Some(folder) if folder.as_os_str().is_empty() => b".",
                Some(folder) => folder.as_os_str().as_bytes(),
                None => item,
            },
        }
    }
}

impl Command {
    pub(crate) fn words(&self) -> impl Iterator<Item = OsString> {
        self.words
            .split_inclusive(|&byte| byte == 0)
            .map(|word| OsString::from_vec(word[..word.len() - 1].to_vec()))
    }
}

/// As a shell would take it.
impl std::fmt::Display for Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&quoted(self.words()))
    }
}

pub(crate) fn quoted(words: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
    let words = Vec::from_iter(words.into_iter().map(|word| word.as_ref().to_string_lossy().into_owned()));
    shlex::try_join(words.iter().map(String::as_str)).expect("an argument has no NUL")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commands(line: &str) -> Result<Vec<String>, String> {
        let template = Template::new(&Vec::from_iter(line.split(' ').map(OsString::from)), None);
        let words =
            |command: Command| Vec::from_iter(command.words()).join("|".as_ref()).into_string().unwrap();
        Ok(template.map_err(|failure| failure.message)?.commands().map(words).collect())
    }

    #[test]
    fn replacement_strings_mean_what_they_do_in_gnu_parallel() {
        assert_eq!(
            commands("f {} {.} {/} {/.} {//} {#} ::: a.b/c.tar.gz a.b/c .rc").unwrap(),
            ["f|a.b/c.tar.gz|a.b/c.tar|c.tar.gz|c.tar|a.b|1", "f|a.b/c|a.b/c|c|c|a.b|2", "f|.rc||.rc||.|3"]
        );
        assert_eq!(
            commands("f -o={2/.}_{1} ::: a b ::: d/x.c y").unwrap(),
            ["f|-o=x_a", "f|-o=y_a", "f|-o=x_b", "f|-o=y_b"]
        );
        assert_eq!(commands("f <{}> ::: a ::: b").unwrap(), ["f|<a|b>"]);
        assert_eq!(commands("awk {print$1} {0} ::: {}").unwrap(), ["awk|{print$1}|{0}|{}"]);
    }

    #[test]
    fn a_line_that_makes_no_commands_is_refused() {
        for (line, phrase) in
            [("::: a", "no command"), ("f", "no items"), ("f ::: a :::", "empty"), ("f {2} ::: a", "only 1")]
        {
            assert!(commands(line).unwrap_err().contains(phrase), "{line}");
        }
    }
}
