package devices

import "github.com/abilab-dev/abilab/harness/ioctl"

// dummyModule creates three interfaces:
// dummy0 has addresses and routes, dummy1 joins a bond, and dummy2 has a macvtap on top.
const dummyModule = "dummy numdummies=3"

// networkCard is connected to no network. It provides MII registers and a PTP clock.
var networkCard = list("-device e1000e,romfile=")

const interfaceSources = "net/core/dev_ioctl.c "

var network = []ioctl.Device{
	{
		Name: "interfaces",
		Headers: headers(exceptUnimplemented(header("linux/sockios.h", "SIOC?IF* SIOC???RT SIOC?ARP SIOC???MULTI"),
			"*IFBR *IFVLAN *IFLINK *IFMEM *IFENCAP *IFSLAVE *IFPFLAGS SIOCDIFADDR SIOCGIFCOUNT")),
		Setup: setup("interfaces"), Needs: list("CONFIG_INET CONFIG_DUMMY"), Modules: []string{dummyModule},
		Sources: list(interfaceSources + "net/socket.c net/ipv4/af_inet.c net/ipv4/devinet.c net/ipv4/arp.c"),
	},
	{
		Name: "ethernet", Headers: headers(header("linux/sockios.h", "SIOCETHTOOL SIOC?MII* SIOC?HWTSTAMP")),
		Setup: setup("ethernet"), Needs: list("CONFIG_INET CONFIG_E1000E"), Modules: list("e1000e"),
		QEMU:    networkCard,
		Sources: list(interfaceSources + "net/socket.c net/ethtool/ioctl.c"),
	},
	{
		Name: "vlan", Headers: headers(header("linux/sockios.h", "SIOC?IFVLAN")),
		Setup: setup("vlan"), Needs: list("CONFIG_INET CONFIG_VLAN_8021Q CONFIG_E1000E"),
		Modules: list("8021q e1000e"), QEMU: networkCard,
		Sources: list("net/socket.c net/8021q/vlan.c"),
	},
	{
		Name: "bridge", Headers: headers(header("linux/sockios.h", "SIOCBR* SIOC?IFBR")),
		Setup: setup("bridge"), Needs: list("CONFIG_INET CONFIG_BRIDGE CONFIG_DUMMY"),
		Modules: []string{"bridge", dummyModule},
		Sources: list(interfaceSources + "net/bridge/br_ioctl.c"),
	},
	{
		Name: "bonding", Headers: headers(header("linux/sockios.h", "SIOCBOND*")),
		Setup: setup("bonding"), Needs: list("CONFIG_BONDING CONFIG_DUMMY"),
		Modules: []string{"bonding mode=active-backup", dummyModule},
		Sources: list(interfaceSources + "drivers/net/bonding/bond_main.c"),
	},
	{
		Name: "tunnel", Headers: headers(header("linux/if_tunnel.h", "SIOC*TUNNEL")),
		Setup: setup("tunnel"), Needs: list("CONFIG_IPV6_SIT"), Modules: list("sit"),
		Sources: list(interfaceSources + "net/ipv6/sit.c net/ipv4/ip_tunnel.c"),
	},
	{
		Name: "wireless",
		Headers: headers(exceptUnimplemented(header("linux/wireless.h"),
			"*COMMIT *NWID *SENS *SPY *PRIV *APLIST *NICKN SIOCSIWRANGE SIOCSIWSTATS SIOCGIWGENIE SIOCGIWENCODEEXT")),
		Setup: setup("wireless"), Needs: list("CONFIG_INET CONFIG_MAC80211_HWSIM CONFIG_CFG80211_WEXT"),
		Modules: []string{"mac80211_hwsim radios=1"},
		Sources: list("net/wireless/wext-*.c"),
	},
	{
		Name: "tun", Headers: headers(header("linux/if_tun.h"), header("linux/sockios.h", "SIOC?IFHWADDR SIOCGSKNS")),
		Node: "/dev/net/tun", Setup: setup("tun"), Needs: list("CONFIG_TUN"), Modules: list("tun"),
		Sources: list("drivers/net/tun.c drivers/net/tun_vnet.h"),
	},
	{
		Name: "macvtap",
		Headers: headers(header("linux/sockios.h", "SIOC?IFHWADDR"),
			header("linux/if_tun.h", "TUN?ETIFF TUNSETQUEUE TUNGETFEATURES TUNSETSNDBUF TUN?ETVNET* TUNSETOFFLOAD")),
		Setup: setup("macvtap"), Needs: list("CONFIG_MACVTAP CONFIG_DUMMY"), Modules: []string{"macvtap", dummyModule},
		Sources: list("drivers/net/tap.c"),
	},
	{
		Name: "ppp",
		Headers: headers(exceptUnimplemented(header("linux/ppp-ioctl.h", "PPPIOC*"),
			"*CHAN *ASYNCMAP PPPIOCCONNECT PPPIOCDISCONN PPPIOCGMRU PPPIOCXFERUNIT PPPIOCGL2TPSTATS")),
		Node: "/dev/ppp", Setup: setup("ppp"), Needs: list("CONFIG_PPP"), Modules: list("ppp_generic ppp_deflate"),
		Sources: list("drivers/net/ppp/ppp_generic.c"),
	},
	{
		Name:    "ppp-channel",
		Headers: headers(header("linux/ppp-ioctl.h", "*ATTCHAN *BRIDGECHAN *ASYNCMAP *MRU *CONNECT *DISCONN")),
		Node:    "/dev/ppp", Setup: setup("ppp_channel"), Needs: list("CONFIG_PPP_ASYNC CONFIG_UNIX98_PTYS"),
		Modules: list("ppp_async"),
		Sources: list("drivers/net/ppp/ppp_generic.c drivers/net/ppp/ppp_async.c"),
	},
	{
		Name: "rfkill", Headers: headers(header("linux/rfkill.h")),
		Node: "/dev/rfkill", Needs: list("CONFIG_RFKILL"), Modules: list("rfkill"),
		Sources: list("net/rfkill/core.c"),
	},
}
