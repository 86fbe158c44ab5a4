bulkhead-gatewayd(8)
