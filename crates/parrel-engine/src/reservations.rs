//! Objects that a resource is about to create. Without this, two resources that start at once could each win some
//! of the objects that both want, and both be left half-done.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use parrel_manifest::ObjectId;

type Reserved = Arc<Mutex<HashMap<ObjectId, Arc<ObjectId>>>>;

#[derive(Default)]
pub struct Reservations(Reserved);

/// Dropping it frees the objects.
pub struct Reservation {
    all: Reserved,
    objects: Vec<ObjectId>,
}

impl Reservations {
    /// All or none. The error is one object that is taken, and the resource that has it.
    pub fn reserve(
        &self,
        objects: Vec<ObjectId>,
        resource: &ObjectId,
    ) -> Result<Reservation, (ObjectId, Arc<ObjectId>)> {
        let mut reserved = self.0.lock();
        if let Some((object, holder)) = objects.iter().find_map(|object| reserved.get_key_value(object)) {
            return Err((object.clone(), holder.clone()));
        }
        let resource = Arc::new(resource.clone());
        reserved.extend(objects.iter().map(|object| (object.clone(), resource.clone())));
        Ok(Reservation { all: self.0.clone(), objects })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut reserved = self.all.lock();
        for object in &self.objects {
            reserved.remove(object);
        }
    }
}
