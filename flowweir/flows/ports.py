"""Well-known ports, by what ordinary networks use them for."""

# DNS, DHCP, NTP, NetBIOS names, SSDP, mDNS and LLMNR: every host uses the same few servers.
SERVICE_PORTS = (53, 67, 68, 123, 137, 138, 546, 547, 853, 1900, 5353, 5355)
# HTTPS, mail, MQTT, push messages and STUN: what ordinary programs keep open to the Internet.
EVERYDAY_PORTS = (443, 465, 587, 993, 995, 1883, 3478, 5222, 5223, 5228, 8443, 8883)
COMMON_PORTS = (80, 8080, *EVERYDAY_PORTS)
REMOTE_LOGIN_PORTS = (21, 22, 23, 2222, 2323, 3389, 5900, 5901)
# Programs inside a network log in to these all day.
OTHER_LOGIN_PORTS = (25, 110, 143, 389, 445, 465, 587, 636, 993, 995, 1433, 3306, 5432, 5985, 5986)
