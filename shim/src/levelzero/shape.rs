//! What a command queue or an immediate list was created with.

use super::driver::Handle;

#[derive(Clone, Copy)]
pub struct Shape {
    pub handle: Handle,
    /// `None` if we did not see the queue created. It then gets no gates.
    pub context: Option<Handle>,
    pub device: Handle,
    pub ordinal: u32,
    /// Whether it is an immediate list.
    pub is_list: bool,
    /// Commands always start in order. This says that they also end so.
    pub in_order: bool,
    /// Each call returns when its command has ended.
    pub is_synchronous: bool,
}
