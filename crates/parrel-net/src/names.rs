//! Looking up names in a program that is linked statically.

/// Keeps a statically linked glibc to the files in `/etc` and to DNS, as Go's own resolver does. Call it before any
/// thread is started.
///
/// For any other service in `nsswitch.conf`, such as Fedora's `myhostname`, glibc would load the host's module, and a
/// second C library with it. That crashes.
pub fn use_built_in_name_services() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::ffi::{c_char, c_int, c_ulong};

        /// The address of the dynamic loader, which is zero if there is none.
        const AT_BASE: c_ulong = 7;
        unsafe extern "C" {
            safe fn getauxval(entry: c_ulong) -> c_ulong;
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        if getauxval(AT_BASE) == 0 {
            // The user's entry gives the home directory where `HOME` is not set.
            for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
                // SAFETY: both are C strings that last for ever, and no other thread is looking anything up.
                unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
            }
        }
    }
}
