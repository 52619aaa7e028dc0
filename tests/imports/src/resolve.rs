//! Follows each path through imports, re-exports and globs to the file that defines the item.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::iter::successors;

use crate::read::read;
use crate::source::{Binding, Path, Role, ScopeId, Source, Visibility};

/// A source file and what it depends on.
#[derive(Default)]
pub struct File {
    /// Its path from the crate's source folder.
    pub name: String,
    /// Its module's path, which is empty for the crate's root.
    pub module: Vec<String>,
    /// For each other file of the crate, by its index, the items of it that this one names.
    pub uses: BTreeMap<usize, BTreeSet<String>>,
    /// The paths into other crates that it names, and the keywords `static` and `unsafe` if it has them.
    pub outside: BTreeSet<String>,
}

/// The files of the crate whose `lib.rs` or `main.rs` is `root`.
pub fn files(root: &std::path::Path) -> Vec<File> {
    let source = read(root);
    let mut resolver = Resolver { source: &source, members: HashMap::new(), under_way: Vec::new() };
    for block in &source.impls {
        for target in resolver.resolve(block.scope, &block.of) {
            if let Target::Item(scope, name) = target {
                for member in &block.members {
                    resolver.members.insert((scope, format!("{name}::{member}")), block.scope);
                }
            }
        }
    }
    let new = |file: &crate::source::SourceFile| File {
        name: file.name.clone(),
        module: file.module.clone(),
        uses: BTreeMap::new(),
        outside: file.keywords.iter().map(ToString::to_string).collect(),
    };
    let mut files: Vec<_> = source.files.iter().map(new).collect();
    for mention in &source.mentions {
        let file = &mut files[source.scopes[mention.scope].file];
        resolver.note(file, mention.scope, &mention.path, &mention.role, &mut Vec::new());
    }
    files
}

#[derive(Clone, PartialEq)]
enum Target {
    Module(ScopeId),
    /// The scope that defines it, and its name there.
    Item(ScopeId, String),
    Macro(usize),
    /// Something in another crate or in the prelude.
    Outside(Path),
}

struct Resolver<'a> {
    source: &'a Source,
    /// For a type's scope and `Type::member`, the scope of the `impl` block that defines the member.
    members: HashMap<(ScopeId, String), ScopeId>,
    /// The lookups that have not yet returned. Globs and imports may lead back to one of them.
    under_way: Vec<(ScopeId, String)>,
}

impl<'a> Resolver<'a> {
    /// Notes in `file` what `path` means in `scope`. `called` lists the macros whose bodies have been noted.
    fn note(
        &mut self,
        file: &mut File,
        scope: ScopeId,
        path: &[String],
        role: &Role,
        called: &mut Vec<usize>,
    ) {
        let source = self.source;
        let mut targets = self.resolve(scope, path);
        if let Role::Call(_) = role {
            targets.retain(|target| matches!(target, Target::Macro(_) | Target::Outside(_)));
            if let ([name], [] | [Target::Outside(_)]) = (path, &targets[..]) {
                targets.extend(self.nearest_macro(scope, name));
            }
        } else if *role == Role::Code {
            targets.retain(|target| !matches!(target, Target::Macro(_)));
        }
        for target in targets {
            let (defining, item) = match &target {
                Target::Module(_) => continue,
                Target::Item(scope, name) => (*scope, name.clone()),
                Target::Macro(index) => {
                    (source.macros[*index].scope, format!("{}!", source.macros[*index].name))
                }
                Target::Outside(path) => {
                    file.outside.extend((path.len() > 1).then(|| path.join("::")));
                    continue;
                }
            };
            if *role != Role::ReExport && source.scopes[defining].file != source.scopes[scope].file {
                file.uses.entry(source.scopes[defining].file).or_default().insert(item);
            }
            if let (Target::Macro(index), Role::Call(arguments)) = (target, role)
                && !called.contains(&index)
            {
                called.push(index);
                for (path, role) in &source.macros[index].body.paths {
                    for path in self.fill_in(scope, path, arguments) {
                        self.note(file, scope, &path, role, called);
                    }
                }
            }
        }
    }

    /// What a path in a macro's body, such as `$::RULE`, may become with these arguments.
    fn fill_in(&mut self, scope: ScopeId, path: &[String], arguments: &[String]) -> Vec<Path> {
        let Some(at) = path.iter().position(|segment| segment == "$") else { return vec![path.to_vec()] };
        if path.len() == 1 {
            return Vec::new();
        }
        let modules = if at == 0 { Vec::new() } else { self.resolve(scope, &path[..at]) };
        let fits = |argument: &&String| {
            let has_it = |module: &Target| matches!(module, Target::Module(module) if !self.lookup(*module, argument, scope).is_empty());
            at == 0 || modules.iter().any(has_it)
        };
        let filled = |argument| [&path[..at], std::slice::from_ref(argument), &path[at + 1..]].concat();
        arguments.iter().filter(fits).map(filled).collect()
    }

    /// A macro needs no import where `#[macro_use]` or a parent module provides it.
    fn nearest_macro(&self, scope: ScopeId, name: &str) -> Option<Target> {
        let macros = &self.source.macros;
        self.enclosing(scope).find_map(|outer| {
            let is_inside = |inner| self.enclosing(inner).any(|scope| scope == outer);
            macros.iter().position(|known| known.name == name && is_inside(known.scope)).map(Target::Macro)
        })
    }

    /// `scope` and those around it, up to the crate's root.
    fn enclosing(&self, scope: ScopeId) -> impl Iterator<Item = ScopeId> + use<'a> {
        let scopes = &self.source.scopes;
        successors(Some(scope), |scope| scopes[*scope].parent)
    }

    fn module_of(&self, scope: ScopeId) -> ScopeId {
        self.enclosing(scope).find(|scope| !self.source.scopes[*scope].is_block).unwrap_or_default()
    }

    /// Everything that `path` may mean in `scope`: a module, a function and a macro can have the same name.
    fn resolve(&mut self, scope: ScopeId, path: &[String]) -> Vec<Target> {
        let module = self.module_of(scope);
        let (mut targets, rest) = match path[0].as_str() {
            "crate" => (vec![Target::Module(0)], &path[1..]),
            "self" => (vec![Target::Module(module)], &path[1..]),
            "super" => (vec![Target::Module(module)], path),
            name => {
                // A function does not hide a module or crate of the same name.
                let can_continue = |target: &Target| match target {
                    Target::Item(..) => name.starts_with(char::is_uppercase),
                    Target::Macro(_) => false,
                    Target::Module(_) | Target::Outside(_) => true,
                };
                let found = self.enclosing(scope).take_while(|outer| *outer >= module).find_map(|outer| {
                    let mut found = self.lookup(outer, name, outer);
                    found.retain(|target| path.len() == 1 || can_continue(target));
                    (!found.is_empty()).then_some(found)
                });
                (found.unwrap_or_else(|| vec![Target::Outside(vec![name.into()])]), &path[1..])
            }
        };
        for segment in rest {
            if targets.iter().any(|target| matches!(target, Target::Module(_))) {
                targets.retain(|target| matches!(target, Target::Module(_)));
            }
            targets = targets.into_iter().flat_map(|target| self.step(target, segment, scope)).collect();
        }
        targets
    }

    /// What `target::segment` means.
    fn step(&mut self, target: Target, segment: &str, asker: ScopeId) -> Vec<Target> {
        match target {
            Target::Module(module) if segment == "super" => {
                vec![Target::Module(self.module_of(self.source.scopes[module].parent.unwrap_or_default()))]
            }
            Target::Module(_) if segment == "*" => Vec::new(),
            Target::Module(module) => {
                let found = self.lookup(module, segment, asker);
                // The crate compiles, so a macro must have defined what is not found.
                let is_missing = found.is_empty() && !self.under_way.contains(&(module, segment.into()));
                if is_missing { vec![Target::Item(module, segment.into())] } else { found }
            }
            Target::Item(scope, ref name) => {
                let member = format!("{name}::{segment}");
                let block = self.members.get(&(scope, member.clone())).filter(|block| **block != scope);
                block.map(|block| Target::Item(*block, member)).into_iter().chain([target]).collect()
            }
            Target::Macro(_) => Vec::new(),
            Target::Outside(mut path) => {
                path.push(segment.into());
                vec![Target::Outside(path)]
            }
        }
    }

    /// What `name` means among those of `scope`'s own names and globs that `asker` may see.
    fn lookup(&mut self, scope: ScopeId, name: &str, asker: ScopeId) -> Vec<Target> {
        let key = (scope, name.to_owned());
        let is_repeated = self.under_way.contains(&key);
        self.under_way.push(key);
        let own = &self.source.scopes[scope];
        let bindings = own.names.get(name).map_or(&[][..], Vec::as_slice);
        let sees_private = self.enclosing(asker).any(|outer| outer == scope);
        let sees = |visibility: &Visibility| sees_private || *visibility == Visibility::Wider;
        let mut found = Vec::new();
        for binding in bindings {
            match binding {
                Binding::Module(module) => found.push(Target::Module(*module)),
                Binding::Macro(index) => found.push(Target::Macro(*index)),
                Binding::Item(visibility) if sees(visibility) => found.push(Target::Item(scope, name.into())),
                Binding::Import(path, visibility) if sees(visibility) && !is_repeated => {
                    found.extend(self.resolve(scope, path));
                }
                _ => {}
            }
        }
        if found.is_empty() && !is_repeated {
            for (path, _) in own.globs.iter().filter(|(path, visibility)| sees(visibility) && path[0] != name)
            {
                for target in self.resolve(scope, path) {
                    if let Target::Module(module) = target {
                        found.extend(self.lookup(module, name, scope));
                    }
                }
            }
        }
        if found.is_empty() && bindings.iter().any(|binding| matches!(binding, Binding::Generated)) {
            found.push(Target::Item(scope, name.into()));
        }
        self.under_way.pop();
        found
    }
}
