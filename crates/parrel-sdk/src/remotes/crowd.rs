//! How many downloads may run at once. Each is a thread.

use std::collections::HashMap;

use super::Waiter;

const OF_ONE_TENANT: usize = 8;
/// Past this many of all tenants, only one who has none may start another.
const OF_TENANTS: usize = 32;
const OF_TENANTS_AT_MOST: usize = 64;
/// Those of cluster-scoped resources never wait for a tenant's.
const OF_THE_CLUSTER: usize = 32;

/// A tenant's namespace, or nothing for a resource that is no tenant's.
pub type Tenant = Option<String>;

#[derive(Default)]
pub struct Crowd {
    running: HashMap<Tenant, usize>,
    waiting: HashMap<Tenant, Vec<Waiter>>,
}

impl Crowd {
    fn has_room(&self, tenant: &Tenant) -> bool {
        let own = self.running.get(tenant).copied().unwrap_or_default();
        let of_tenants: usize =
            self.running.iter().filter(|(it, _)| it.is_some()).map(|(_, count)| count).sum();
        match tenant {
            None => own < OF_THE_CLUSTER,
            Some(_) if own == 0 => of_tenants < OF_TENANTS_AT_MOST,
            Some(_) => own < OF_ONE_TENANT && of_tenants < OF_TENANTS,
        }
    }

    /// Takes a place until [`Self::leave`], if there is one.
    pub fn enter(&mut self, tenant: &Tenant) -> bool {
        self.has_room(tenant).then(|| *self.running.entry(tenant.clone()).or_default() += 1).is_some()
    }

    pub fn wait(&mut self, tenant: &Tenant, waiter: Waiter) {
        waiter.join(self.waiting.entry(tenant.clone()).or_default());
    }

    /// Returns those who wait and now have room.
    pub fn leave(&mut self, tenant: &Tenant) -> Vec<Waiter> {
        if let Some(count) = self.running.remove(tenant).filter(|count| *count > 1) {
            self.running.insert(tenant.clone(), count - 1);
        }
        let free: Vec<_> = self.waiting.keys().filter(|tenant| self.has_room(tenant)).cloned().collect();
        free.iter().filter_map(|tenant| self.waiting.remove(tenant)).flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tenants_who_fill_all_places_leave_one_to_each_newcomer() {
        let mut crowd = Crowd::default();
        let mut fill =
            |tenant: Option<&str>| (0..99).take_while(|_| crowd.enter(&tenant.map(Into::into))).count();
        let taken = ["a", "b", "c", "d", "e", "f"].map(|tenant| fill(Some(tenant)));
        assert_eq!((taken, fill(None)), ([8, 8, 8, 8, 1, 1], 32));
        crowd.leave(&Some("e".into()));
        assert!(!crowd.enter(&Some("f".into())) && crowd.enter(&Some("e".into())));
    }
}
