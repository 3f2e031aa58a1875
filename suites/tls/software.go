package tls

import (
	"fmt"
	"regexp"

	. "github.com/onsi/gomega"

	. "github.com/abilab-dev/abilab/harness"
	"github.com/abilab-dev/abilab/harness/target"
)

var (
	// nginxSignature finds NGX_MODULE_SIGNATURE in the nginx binary. nginx loads only modules with the same signature.
	nginxSignature = regexp.MustCompile(`[48],[48],[48],[01]{30,}`)
	// nginxDlopenError captures only the dlerror message, because the rest of the line contains the time and a pid.
	nginxDlopenError = regexp.MustCompile(`dlopen\(\) "[^"]*" failed \((.*)\)`)
)

// expectNginx runs Debian's nginx -t on a configuration that loads tls/nginx/module.c.
func expectNginx(g *Guest, want Want, options ...Option) {
	packages := g.Software("nginx", "nginx-dev", "libcrypt-dev")
	nginx := packages.Program("/usr/sbin/nginx")
	rodata, err := nginx.ELF().Section(".rodata").Data()
	Expect(err).NotTo(HaveOccurred())

	const source = "/usr/share/nginx/src/src/"
	module := g.Library("tls/nginx/module.c", append(options,
		packages.Headers(source+"core", source+"event", source+"os/unix", "/usr/include"), Flags("-Itls/nginx"),
		globalDynamic,
		Define("SIGNATURE", fmt.Sprintf("%q", nginxSignature.Find(rodata))))...)

	g.Probe("tls/nginx/write_config.c")
	// Run nginx as an ordinary user, because as root it would look up the user for its worker processes.
	result := g.Run(nginx, User(1),
		Args("-t", "-e", "stderr", "-p", ".", "-c", "nginx.conf", "-g", "load_module "+module.Path+";"))

	dlopenError := "none"
	if match := nginxDlopenError.FindStringSubmatch(result.Stderr); match != nil {
		dlopenError = match[1]
	}

	for name, value := range map[string]string{
		// module_said is what the module printed.
		"status": result.Status, "module_said": result.Stdout, "dlerror": dlopenError,
	} {
		Expect(g.ObserveText(name, value)).To(HaveFact(name, want[name]))
	}
}

func init() {
	withNginxDev := On(DebianPackages, Since(target.Bookworm))

	suite.Check("nginx-refuses-module",
		"nginx cannot load a global-dynamic module with a large TLS block and one initial-exec access in assembly",
		ImplementationDefined, withNginxDev, Cites(tryAllocateSource+"; nginx, src/core/nginx.c, ngx_load_module"),
		func(g *Guest) {
			expectNginx(g, Want{"status": Equal("exit 1"), "module_said": BeEmpty(),
				"dlerror": staticTLSErrorFor("libmodule.so")}, withBlockSize(largeBytes))
		})

	suite.Check("nginx-loads-without-assembly",
		"nginx loads and runs a large module once its initial-exec access is removed",
		Required, withNginxDev, Cites(drepperPaper+", 4.1 General Dynamic TLS Model"),
		func(g *Guest) {
			expectNginx(g,
				Want{"status": Equal("exit 0"), "module_said": Equal("counter 7, block 0"), "dlerror": NoError},
				withBlockSize(largeBytes), Define("WITHOUT_ASSEMBLY", 1))
		})

	suite.Check("nginx-loads-few-variables",
		"nginx loads and runs a module with an initial-exec access in assembly if its TLS is small",
		ImplementationDefined, withNginxDev, Cites(tryAllocateSource),
		func(g *Guest) {
			expectNginx(g, Want{"status": Equal("exit 0"),
				"module_said": Equal("counter 7, block 0, assembly agrees"), "dlerror": NoError},
				withBlockSize(smallBytes))
		})

	suite.Check("jemalloc-dlopened",
		"if jemalloc's initial-exec block exceeds the static TLS surplus, it loads only with more optional_static_tls",
		ImplementationDefined, On(DebianPackages),
		Cites("jemalloc, INSTALL.md, --disable-initial-exec-tls; "+tryAllocateSource),
		func(g *Guest) {
			jemalloc := g.Software("libjemalloc2").Library("libjemalloc.so.2")
			size, _ := tlsSizeAndAlign(jemalloc)
			g.ObserveInt("tls_bytes", size)

			wantDefaultError := staticTLSErrorFor("libjemalloc.so.2")
			if size <= defaultSurplus {
				wantDefaultError = NoError
			}
			Expect(g.As("default").Probe("tls/dlopen_only.c", jemalloc)).To(HaveFact("dlerror", wantDefaultError))
			Expect(g.As("tuned").Probe("tls/dlopen_only.c", jemalloc, optionalStaticTLS(size))).To(
				HaveFact("dlerror", NoError))
		})

	suite.Check("libgomp-dlopened",
		"libgomp loads, and reduces the free static TLS by the size of its block",
		ImplementationDefined, On(DebianPackages),
		Cites("gcc, libgomp/configure.tgt; glibc, elf/dl-tls.c, OTHER_IE_TLS"),
		func(g *Guest) {
			libgomp := g.Software("libgomp1").Library("libgomp.so.1")
			size, align := tlsSizeAndAlign(libgomp)
			facts := runSteps(g, measureStaticTLS("start"), loadFile(libgomp.Path, "dlerror"), measureStaticTLS("end"))

			takenBytes := bytesWithPadding(g, facts.Int("start.used"), size, align)
			Expect(facts).To(HaveFacts(Want{"dlerror": NoError, "end.free": freeAtStartMinus(facts, takenBytes)}))
		})
}
