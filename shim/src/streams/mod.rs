//! What the back ends whose drivers have streams and events share.

pub mod switch;
