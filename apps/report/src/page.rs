//! The page round the sections. Whatever goes into it as a string is escaped.

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub struct Section {
    pub title: &'static str,
    pub body: Markup,
}

pub fn render(name: &str, sections: &[Section]) -> String {
    let anchor = |section: &Section| section.title.to_lowercase().replace(' ', "-");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="generator" content=(concat!("spidercube ", env!("CARGO_PKG_VERSION")));
                title { (name) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (name) }
                nav { @for section in sections { a href={ "#" (anchor(section)) } { (section.title) } } }
                @for section in sections {
                    section id=(anchor(section)) { h2 { (section.title) } (section.body) }
                }
            }
        }
    };
    page.into_string()
}

pub fn figure(title: &str, note: &str, chart: Markup) -> Markup {
    html! { figure { figcaption { (title) } (chart) @if !note.is_empty() { p { (note) } } } }
}

pub fn figures(figures: impl IntoIterator<Item = Markup>) -> Markup {
    html! { div.figures { @for figure in figures { (figure) } } }
}

pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) -> Markup {
    html! { dl { @for (name, value) in facts { div { dt { (name) } dd { (value) } } } } }
}

pub fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Markup {
    html! {
        table {
            tr { @for head in heads { th { (head) } } }
            @for row in rows { tr { @for cell in row { td { (cell) } } } }
        }
    }
}

/// A number to so many significant digits, or a dash for none.
pub fn number(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    match rounded.abs() {
        0.0 | 1e-4..1e9 => (rounded + 0.0).to_string(),
        size if size.is_finite() => format!("{rounded:e}"),
        _ => "–".into(),
    }
}

pub fn percent(part: f64, whole: f64) -> String {
    if whole > 0.0 { format!("{:.2}%", 100.0 * part / whole) } else { "–".into() }
}

/// A count with the words that agree with it.
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
