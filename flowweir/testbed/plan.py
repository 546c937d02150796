"""Who is on the testbed's network. Inside addresses are private; outside ones are documentation ranges."""

OFFICE_NET, SERVER_NET = "10.77.0.0/24", "10.77.1.0/24"
OUTSIDE_NETS = ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24")

WEB, FILES, RESOLVER, RETIRED = "10.77.1.10", "10.77.1.20", "10.77.1.53", "10.77.1.99"
CLIENTS = tuple(f"10.77.0.{number}" for number in range(21, 29))
MONITOR, BEACONER, UPLOADER = CLIENTS[0], CLIENTS[2], CLIENTS[5]
SWEEPER, SCANNER = "10.77.0.66", "10.77.0.67"

SITES = tuple(f"192.0.2.{number}" for number in range(10, 70))
TIME_SERVER, UPDATES, CLOUD = "192.0.2.123", "192.0.2.130", "192.0.2.140"
VISITORS = tuple(f"198.51.100.{number}" for number in range(10, 40))
CONTROLLER, SINK = "198.51.100.200", "198.51.100.210"
GUESSER, SLOW_CLIENT, FLOODER, FORGED = "203.0.113.10", "203.0.113.20", "203.0.113.30", "203.0.113.200"

# A host is one namespace, and goes by its first address.
SERVER = (WEB, FILES, RESOLVER)
INTERNET = (*SITES, TIME_SERVER, UPDATES, CLOUD, CONTROLLER, SINK)
USERS = (*((client,) for client in CLIENTS), VISITORS)
HOSTS = (SERVER, INTERNET, *USERS, (SWEEPER,), (SCANNER,), (GUESSER,), (SLOW_CLIENT,), (FLOODER,))

# Packets for an address that nobody has must still cross the wire, as they would on the way to a router.
# These hosts take them, and forward nothing.
GATEWAYS = {SERVER_NET: SERVER[0], f"{FORGED}/32": INTERNET[0]}
