bulkhead-credd(8)
