//! Which tests run at which levels, and where.

/// Makes a test for each level out of functions that take a [`crate::rig::Rig`].
///
/// A process takes most of a second to start on a real GPU, so there a test runs only at the levels that
/// are listed after its name.
macro_rules! at_each_level {
    ($($test:ident $on_gpu:tt),* $(,)?) => {$(
        mod $test {
            at_each_level!(@tests $test $on_gpu: level_1 1, level_2 2, level_3 3);
        }
    )*};
    (@tests $test:ident $on_gpu:tt: $($name:ident $level:literal),*) => {$(
        #[test]
        fn $name() {
            if !<[u8]>::contains(&$on_gpu, &$level) {
                not_on_gpu!();
            }
            super::$test(&$crate::rig::Rig::new($level));
        }
    )*};
}

/// Ends a test that needs the stand-in driver, or in which a real GPU would show nothing more.
macro_rules! not_on_gpu {
    () => {
        if xsched_tests::on_gpu() {
            xsched_tests::skip!("it runs on the stand-in driver only");
        }
    };
}

/// Makes a test for each [mode](crate::memory::stage::Mode) out of functions that take the `Stage` that is in scope.
/// Those marked `on_gpu` also run on a real GPU, where memory is heard. They must not fill it.
macro_rules! in_each_mode {
    ($($test:ident $($on_gpu:ident)?),* $(,)?) => {$(
        mod $test {
            use super::Stage;
            use crate::memory::stage::Mode;

            #[test]
            fn heard() {
                if stringify!($($on_gpu)?) != "on_gpu" {
                    not_on_gpu!();
                }
                super::$test(&Stage::new(Mode::Heard));
            }

            #[test]
            fn unheard() {
                not_on_gpu!();
                super::$test(&Stage::new(Mode::Unheard));
            }
        }
    )*};
}
