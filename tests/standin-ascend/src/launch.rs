//! Kernels, models, copies and fills. The one kernel is `churn`, and a model is one launch of it.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::Mutex;

use standin_device::command::{Address, Command, HostFunction, kernel_named};
use standin_device::driver::{driver, submit};
use standin_device::handles::Handle;
use standin_device::memory::{self, Returns, copy, fill};
use standin_device::status::{Error, Out, put, require};

use crate::status::Result;
use crate::stream::{is_building, own};

#[derive(Clone, Copy)]
#[repr(C)]
struct Arguments {
    data: Address,
    salt: u32,
    rounds: u32,
    finished: Address,
}

/// What a model's file holds.
#[repr(C)]
struct Model {
    arguments: Arguments,
    blocks: u32,
}

static MODELS: Mutex<BTreeMap<u32, Command>> = Mutex::new(BTreeMap::new());

fn churn(arguments: Option<&Arguments>, blocks: u32) -> Result<Command> {
    require((1..=0xffff).contains(&blocks), Error::InvalidValue)?;
    let Arguments { data, salt, rounds, finished } = *arguments.ok_or(Error::InvalidValue)?;
    Ok(Command::Churn { data, threads: blocks as usize, salt, rounds, finished })
}

fn launch(function: Handle, blocks: u32, arguments: Option<&Arguments>, stream: Handle) -> Result {
    require(driver()?.functions.get(function)?.1 == "churn", Error::NotSupported)?;
    if is_building(stream) {
        return Ok(());
    }
    Ok(submit(own(stream)?, churn(arguments, blocks)?).map(drop)?)
}

fn execute(model: u32, stream: Handle, returns: Returns) -> Result {
    let command = MODELS.lock().unwrap().get(&model).cloned().ok_or(Error::InvalidValue)?;
    Ok(memory::run(own(stream)?, command, returns)?)
}

entries! {
    fn aclrtBinaryLoadFromFile(_path: *const c_char, _options: usize, binary: Out<Handle>) {
        let mut driver = driver()?;
        let context = driver.current()?.0;
        put(binary, driver.modules.insert((context, String::new())))
    }
    fn aclrtBinaryGetFunction(binary: Handle, name: *const c_char, function: Out<Handle>) {
        let mut driver = driver()?;
        // SAFETY: the name is a C string.
        let found = (driver.modules.get(binary)?.0, unsafe { kernel_named(name) }?);
        put(function, driver.functions.insert(found))
    }
    fn aclrtLaunchKernel(
        function: Handle, blocks: u32, arguments: Option<&Arguments>, _bytes: usize, stream: Handle
    ) {
        launch(function, blocks, arguments, stream)
    }
    fn aclrtLaunchKernelWithHostArgs(
        function: Handle, blocks: u32, stream: Handle, _configuration: usize, arguments: Option<&Arguments>,
        _bytes: usize, _placeholders: usize, _count: usize
    ) {
        launch(function, blocks, arguments, stream)
    }
    fn aclrtLaunchHostFunc(stream: Handle, function: Option<HostFunction>, data: usize) {
        submit(own(stream)?, Command::Host(function.ok_or(Error::InvalidValue)?, data)).map(drop)
    }

    fn aclmdlLoadFromMem(file: Option<&Model>, bytes: usize, model: Out<u32>) {
        let file = file.filter(|_| bytes == size_of::<Model>()).ok_or(Error::InvalidValue)?;
        let mut models = MODELS.lock().unwrap();
        let id = models.len() as u32 + 1;
        models.insert(id, churn(Some(&file.arguments), file.blocks)?);
        put(model, id)
    }
    fn aclmdlExecute(model: u32, _input: usize, _output: usize) { execute(model, 0, Returns::WhenDone) }
    fn aclmdlExecuteAsync(model: u32, _input: usize, _output: usize, stream: Handle) {
        execute(model, stream, Returns::AtOnce)
    }

    // It waits for no stream.
    fn aclrtMemcpy(to: Address, room: usize, from: Address, bytes: usize, _kind: u32) {
        driver()?.forbid_unless_relaxed()?;
        require(to != 0 && from != 0 && bytes <= room, Error::InvalidValue)
            .map(|()| Command::Copy { to, from, bytes }.finish())
    }
    fn aclrtMemcpyAsync(to: Address, room: usize, from: Address, bytes: usize, _kind: u32, stream: Handle) {
        require(bytes <= room, Error::InvalidValue)?;
        copy(to, from, bytes, own(stream)?, Returns::AtOnce)
    }
    fn aclrtMemsetAsync(to: Address, room: usize, value: i32, count: usize, stream: Handle) {
        require(count <= room, Error::InvalidValue)?;
        fill(to, &[value as u8], count, own(stream)?)
    }
}
