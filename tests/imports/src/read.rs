//! Parses a crate's files, and notes what each defines, imports and names.

use std::fs;
use std::path::Path as FilePath;

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, Meta, Token, UseTree};

use crate::source::{
    Binding, Impl, Macro, Mention, Path, Role, Scope, ScopeId, Source, SourceFile, Visibility, Words,
};
use crate::tokens;

pub fn read(root: &FilePath) -> Source {
    let mut source = Source::default();
    read_module(&mut source, root.parent().expect("a file has a folder"), root, Vec::new(), None);
    source
}

/// A module's children are found by its folder and not by its `mod` lines, since a macro may write those.
fn read_module(
    source: &mut Source,
    top: &FilePath,
    file: &FilePath,
    module: Path,
    parent: Option<ScopeId>,
) -> ScopeId {
    let text =
        fs::read_to_string(file).unwrap_or_else(|error| panic!("cannot read {}: {error}", file.display()));
    let syntax =
        syn::parse_file(&text).unwrap_or_else(|error| panic!("cannot parse {}: {error}", file.display()));
    let scope = source.scopes.len();
    source.scopes.push(Scope { file: source.files.len(), parent, ..Scope::default() });
    let name = file.strip_prefix(top).expect("it was found there").display().to_string();
    source.files.push(SourceFile { name, module: module.clone(), keywords: Vec::new() });
    if syntax.attrs.iter().any(is_test_attribute) {
        return scope;
    }
    Reader { source, scope, self_type: None, variables: Vec::new() }.visit_file(&syntax);

    let is_for_tests = |name: &str| {
        syntax
            .items
            .iter()
            .any(|item| matches!(item, Item::Mod(child) if child.ident == name && is_test(item)))
    };
    let folder = top.join(module.join("/"));
    let mut entries: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    entries.sort();
    for entry in entries {
        let name = entry.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let child = if entry.is_dir() { entry.join("mod.rs") } else { entry };
        let is_source = child.is_file() && child.extension().is_some_and(|ending| ending == "rs");
        if is_source && child != file && !is_for_tests(&name) {
            let child =
                read_module(source, top, &child, [module.clone(), vec![name.clone()]].concat(), Some(scope));
            source.scopes[scope].names.entry(name).or_default().push(Binding::Module(child));
        }
    }
    scope
}

fn is_test(node: &impl ToTokens) -> bool {
    let leading = |input: ParseStream| Ok((Attribute::parse_outer(input)?, input.parse::<TokenStream>()?));
    leading
        .parse2(node.to_token_stream())
        .is_ok_and(|(attributes, _)| attributes.iter().any(is_test_attribute))
}

fn is_test_attribute(attribute: &Attribute) -> bool {
    fn needs_test(meta: &Meta) -> bool {
        match meta {
            Meta::List(list) if list.path.is_ident("cfg") || list.path.is_ident("all") => list
                .parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)
                .is_ok_and(|conditions| conditions.iter().any(needs_test)),
            _ => meta.path().is_ident("test"),
        }
    }
    needs_test(&attribute.meta)
}

fn segments(path: &syn::Path) -> Path {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

fn visibility(of: &syn::Visibility) -> Visibility {
    if matches!(of, syn::Visibility::Inherited) { Visibility::Private } else { Visibility::Wider }
}

struct Reader<'a> {
    source: &'a mut Source,
    scope: ScopeId,
    /// What `Self` stands for.
    self_type: Option<Path>,
    /// The local variables so far, which hide functions of the same name.
    variables: Vec<String>,
}

impl Reader<'_> {
    fn bind(&mut self, name: &impl ToString, binding: Binding) {
        self.source.scopes[self.scope].names.entry(name.to_string()).or_default().push(binding);
    }

    fn mention(&mut self, mut path: Path, role: Role) {
        if let (Some(self_type), "Self") = (&self.self_type, path[0].as_str()) {
            path.splice(..1, self_type.clone());
        }
        if role != Role::Code || path.len() > 1 || !self.variables.contains(&path[0]) {
            self.source.mentions.push(Mention { scope: self.scope, path, role });
        }
    }

    fn note_keywords(&mut self, keywords: impl IntoIterator<Item = &'static str>) {
        self.source.files[self.source.scopes[self.scope].file].keywords.extend(keywords);
    }

    fn mention_all(&mut self, words: Words) {
        self.note_keywords(words.keywords);
        words.paths.into_iter().for_each(|(path, role)| self.mention(path, role));
    }

    fn in_new_scope(&mut self, is_block: bool, read: impl FnOnce(&mut Self)) -> ScopeId {
        let (outer, inner, variables) = (self.scope, self.source.scopes.len(), self.variables.len());
        let file = self.source.scopes[outer].file;
        self.source.scopes.push(Scope { file, parent: Some(outer), is_block, ..Scope::default() });
        self.scope = inner;
        read(self);
        self.scope = outer;
        self.variables.truncate(variables);
        inner
    }

    fn import(&mut self, tree: &UseTree, mut path: Path, visibility: Visibility) {
        let role = if visibility == Visibility::Private { Role::Import } else { Role::ReExport };
        let (last, new_name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(&step.tree, path, visibility);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(tree, path.clone(), visibility));
            }
            UseTree::Glob(_) => {
                self.source.scopes[self.scope].globs.push((path.clone(), visibility));
                path.push("*".into());
                return self.mention(path, role);
            }
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(name) => (&name.ident, Some(name.rename.to_string())),
        };
        if last != "self" {
            path.push(last.to_string());
        }
        self.bind(
            new_name.as_ref().unwrap_or(&path[path.len() - 1]),
            Binding::Import(path.clone(), visibility),
        );
        self.mention(path, role);
    }

    fn define_macro(&mut self, name: &syn::Ident, item: &syn::ItemMacro) {
        let mut body = tokens::words(item.mac.tokens.clone());
        let index = self.source.macros.len();
        self.bind(name, Binding::Macro(index));
        if item.attrs.iter().any(|attribute| attribute.path().is_ident("macro_export")) {
            self.source.scopes[0].names.entry(name.to_string()).or_default().push(Binding::Macro(index));
        }
        // Any other path means what it means where the macro is called.
        for (path, role) in
            body.paths.extract_if(.., |(path, _)| path[0] == "crate" && !path.contains(&"$".into()))
        {
            self.mention(path, role);
        }
        self.note_keywords(body.keywords.clone());
        self.source.macros.push(Macro { name: name.to_string(), scope: self.scope, body });
    }

    /// Binds the names that a macro called among a module's items seems to define.
    fn bind_generated(&mut self, call: &syn::Macro) {
        let mut names = tokens::words(call.tokens.clone()).defined;
        names.extend(tokens::row_names(call.tokens.clone()));
        if let Some(known) = self.source.macros.iter().rfind(|known| call.path.is_ident(&known.name)) {
            names.extend(known.body.defined.clone());
        }
        names.iter().for_each(|name| self.bind(name, Binding::Generated));
    }
}

/// Visits these kinds of node unless they are for tests only.
macro_rules! unless_test {
    ($($method:ident($node:ident)),*) => {
        $(fn $method(&mut self, node: &syn::$node) {
            if !is_test(node) {
                visit::$method(self, node);
            }
        })*
    };
}

impl Visit<'_> for Reader<'_> {
    unless_test!(
        visit_stmt(Stmt),
        visit_arm(Arm),
        visit_field(Field),
        visit_field_value(FieldValue),
        visit_variant(Variant),
        visit_impl_item(ImplItem),
        visit_trait_item(TraitItem)
    );

    fn visit_item(&mut self, item: &Item) {
        if is_test(item) {
            return;
        }
        match item {
            Item::Const(syn::ItemConst { ident, vis, .. })
            | Item::Enum(syn::ItemEnum { ident, vis, .. })
            | Item::Fn(syn::ItemFn { sig: syn::Signature { ident, .. }, vis, .. })
            | Item::Static(syn::ItemStatic { ident, vis, .. })
            | Item::Struct(syn::ItemStruct { ident, vis, .. })
            | Item::Trait(syn::ItemTrait { ident, vis, .. })
            | Item::Type(syn::ItemType { ident, vis, .. })
            | Item::Union(syn::ItemUnion { ident, vis, .. }) => {
                self.bind(ident, Binding::Item(visibility(vis)))
            }
            Item::Use(import) => return self.import(&import.tree, Vec::new(), visibility(&import.vis)),
            Item::Macro(definition @ syn::ItemMacro { ident: Some(name), .. }) => {
                return self.define_macro(name, definition);
            }
            Item::Macro(call) => self.bind_generated(&call.mac),
            Item::Mod(module) => {
                let is_moved = module.attrs.iter().any(|attribute| attribute.path().is_ident("path"));
                assert!(
                    !is_moved,
                    "the module {} has a #[path], which hides where its file is",
                    module.ident
                );
                if module.content.is_some() {
                    let scope = self.in_new_scope(false, |reader| visit::visit_item_mod(reader, module));
                    self.bind(&module.ident, Binding::Module(scope));
                }
                return;
            }
            _ => {}
        }
        self.note_keywords(match item {
            Item::Static(_) => Some("static"),
            Item::ForeignMod(_)
            | Item::Impl(syn::ItemImpl { unsafety: Some(_), .. })
            | Item::Trait(syn::ItemTrait { unsafety: Some(_), .. }) => Some("unsafe"),
            _ => None,
        });
        let variables = std::mem::take(&mut self.variables);
        visit::visit_item(self, item);
        self.variables = variables;
    }

    fn visit_foreign_item(&mut self, item: &syn::ForeignItem) {
        for name in tokens::words(item.to_token_stream()).defined {
            self.bind(&name, Binding::Item(Visibility::Wider));
        }
        visit::visit_foreign_item(self, item);
    }

    fn visit_item_impl(&mut self, block: &syn::ItemImpl) {
        let of = if let syn::Type::Path(of) = &*block.self_ty { Some(segments(&of.path)) } else { None };
        if let (Some(of), None) = (of.clone(), &block.trait_) {
            let members = block.items.iter().filter_map(|member| match member {
                ImplItem::Fn(function) => Some(function.sig.ident.to_string()),
                ImplItem::Const(constant) => Some(constant.ident.to_string()),
                _ => None,
            });
            self.source.impls.push(Impl { scope: self.scope, of, members: members.collect() });
        }
        let outer = std::mem::replace(&mut self.self_type, of);
        visit::visit_item_impl(self, block);
        self.self_type = outer;
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        self.in_new_scope(true, |reader| visit::visit_impl_item_fn(reader, function));
    }

    fn visit_block(&mut self, block: &syn::Block) {
        self.in_new_scope(true, |reader| visit::visit_block(reader, block));
    }

    fn visit_local(&mut self, local: &syn::Local) {
        // In `let name = name();` the function is not yet hidden.
        local.init.iter().for_each(|value| self.visit_local_init(value));
        self.visit_pat(&local.pat);
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        let name = pattern.ident.to_string();
        if name.starts_with(char::is_uppercase) {
            self.mention(vec![name], Role::Code);
        } else {
            self.variables.push(name);
        }
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mention(segments(path), Role::Code);
        visit::visit_path(self, path);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        if matches!(&*call.receiver, syn::Expr::Path(receiver) if receiver.path.is_ident("self")) {
            self.mention(vec!["Self".into(), call.method.to_string()], Role::Code);
        }
        visit::visit_expr_method_call(self, call);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.mention(segments(&call.path), tokens::call(call.tokens.clone()));
        self.mention_all(tokens::words(call.tokens.clone()));
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        // Such as `#[arg(value_parser = text::duration)]`. A single word is mostly the attribute's own.
        if let Meta::List(list) = &attribute.meta {
            let mut words = tokens::words(list.tokens.clone());
            words.paths.retain(|(path, _)| path.len() > 1);
            self.mention_all(words);
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_signature(&mut self, signature: &syn::Signature) {
        self.note_keywords(signature.unsafety.map(|_| "unsafe"));
        visit::visit_signature(self, signature);
    }

    fn visit_expr_unsafe(&mut self, block: &syn::ExprUnsafe) {
        self.note_keywords(["unsafe"]);
        visit::visit_expr_unsafe(self, block);
    }
}
