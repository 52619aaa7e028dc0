//! Searches the tokens of macros and attributes, which cannot be parsed, for paths.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::source::{Role, Words};

const DEFINING: [&str; 8] = ["const", "enum", "fn", "mod", "static", "struct", "trait", "type"];

enum Token {
    Word(String),
    Colons,
    Mark(char),
    Group(Delimiter, TokenStream),
    Literal,
}

/// Joins `::`, `$variable` and `'lifetime` into one token each.
fn join(stream: TokenStream) -> Vec<Token> {
    let mut tokens = Vec::new();
    for tree in stream {
        let (replaces_last, token) = match (tokens.last(), tree) {
            (Some(Token::Mark('$')), TokenTree::Ident(word)) => {
                (true, Token::Word(if word == "crate" { "crate" } else { "$" }.into()))
            }
            (Some(Token::Mark('\'')), TokenTree::Ident(_)) => (true, Token::Literal),
            (Some(Token::Mark(':')), TokenTree::Punct(mark)) if mark.as_char() == ':' => {
                (true, Token::Colons)
            }
            (Some(Token::Mark('.')), TokenTree::Punct(mark)) if mark.as_char() == '.' => {
                (true, Token::Literal)
            }
            (_, TokenTree::Ident(word)) => (false, Token::Word(word.to_string())),
            (_, TokenTree::Punct(mark)) => (false, Token::Mark(mark.as_char())),
            (_, TokenTree::Group(group)) => (false, Token::Group(group.delimiter(), group.stream())),
            (_, TokenTree::Literal(_)) => (false, Token::Literal),
        };
        tokens.truncate(tokens.len() - usize::from(replaces_last));
        tokens.push(token);
    }
    tokens
}

pub fn words(stream: TokenStream) -> Words {
    let mut found = Words::default();
    search(stream, &[], 0, &mut found);
    found
}

/// `prefix` is what stands before the braces of `a::{b, c}`, and `depth` counts the enclosing `mod x { }`.
fn search(stream: TokenStream, prefix: &[String], mut depth: usize, found: &mut Words) {
    let tokens = join(stream);
    let is_word = |at: usize, back: usize, words: &[&str]| matches!(tokens.get(at.wrapping_sub(back)), Some(Token::Word(word)) if words.contains(&word.as_str()));
    if !prefix.is_empty() {
        depth = 0;
    }
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        let start = at;
        at += 1;
        let word = match token {
            Token::Word(word) => word,
            Token::Group(_, inner) => {
                search(inner.clone(), &[], depth + usize::from(is_word(start, 2, &["mod"])), found);
                continue;
            }
            _ => continue,
        };
        found.keywords.extend(["static", "unsafe"].into_iter().filter(|keyword| keyword == word));
        let before = tokens.get(start.wrapping_sub(1));
        let is_pointer = matches!(tokens.get(start.wrapping_sub(2)), Some(Token::Mark('*')));
        if is_word(start, 1, &DEFINING) && !is_pointer {
            found.defined.push(word.clone());
            continue;
        }
        if matches!(before, Some(Token::Mark('.'))) {
            if is_word(start, 2, &["self"])
                && matches!(tokens.get(at), Some(Token::Group(Delimiter::Parenthesis, _)))
            {
                found.paths.push((vec!["Self".into(), word.clone()], Role::Code));
            }
            continue;
        }
        let mut path = [prefix, std::slice::from_ref(word)].concat();
        while let [Token::Colons, Token::Word(next), ..] = &tokens[at..] {
            path.push(next.clone());
            at += 2;
        }
        path.drain(..path.iter().take(depth).take_while(|segment| *segment == "super").count());
        match &tokens[at..] {
            [Token::Colons, Token::Group(Delimiter::Brace, inner), ..] => {
                search(inner.clone(), &path, depth, found);
                at += 2;
            }
            // The name of a field or a parameter.
            [Token::Mark(':'), ..] if path.len() == 1 => {}
            _ if path.is_empty() => {}
            [Token::Mark('!'), Token::Group(_, inner), ..] => found.paths.push((path, call(inner.clone()))),
            _ => found.paths.push((path, Role::Code)),
        }
    }
}

/// The role of a macro's name in a call with these arguments.
pub fn call(arguments: TokenStream) -> Role {
    Role::Call(words(arguments).paths.into_iter().filter_map(|(mut path, _)| path.pop()).collect())
}

/// The first word of each row of a table such as `numbers! { A = 1, B = 2 }`, which is what the row defines.
pub fn row_names(stream: TokenStream) -> Vec<String> {
    let mut names = Vec::new();
    let mut starts_row = true;
    for token in join(stream) {
        let is_first = starts_row;
        starts_row =
            matches!(token, Token::Mark(',' | ';') | Token::Group(Delimiter::Brace | Delimiter::Bracket, _));
        if let (true, Token::Word(word)) = (is_first, token) {
            names.push(word);
        }
    }
    names
}
