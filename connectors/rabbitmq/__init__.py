"""What only RabbitMQ offers: the management API, accounts, queue overflow and repair.

It may import `mqtt`, but not the connector role.
"""
