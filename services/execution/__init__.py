"""The service that takes orders, settles them and journals."""
