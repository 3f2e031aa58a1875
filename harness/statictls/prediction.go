package statictls

import "github.com/abilab-dev/abilab/harness/internal/elffile"

// Verdict says whether every load succeeds.
type Verdict string

// The verdicts.
const (
	Fits  Verdict = "fits"
	Fails Verdict = "fails"
)

// Cause is why the loader refuses to put a library's TLS block in static TLS.
type Cause string

// The causes.
const (
	causeSpace       Cause = "space"
	causeAlignment   Cause = "alignment"
	causeUnsupported Cause = "unsupported" // musl has no static TLS surplus
	causeInUse       Cause = "in use"      // a thread has already used the block as dynamic TLS
	causeLocalExec   Cause = "local-exec"  // not a refusal: the library loads, and then uses the wrong TLS
)

// LoadKind says how a library is loaded, or what else a step does.
type LoadKind string

// The kinds of load.
const (
	AsAuditor LoadKind = "audit"
	AtStartUp LoadKind = "start-up"
	ByDlopen  LoadKind = "dlopen"
	ByDlmopen LoadKind = "dlmopen"
	ByDlclose LoadKind = "dlclose"
	ByUse     LoadKind = "use" // not a load: a thread accesses a library's TLS
)

// Prediction is what the loader will do.
type Prediction struct {
	Verdict Verdict `json:"verdict"`
	// FreeBytes is what is left of the surplus after the last load, or when a load is refused.
	FreeBytes int64    `json:"free_bytes"`
	Failure   *Failure `json:"failure,omitempty"`
	Risks     []Risk   `json:"risks"`
	Fixes     []Fix    `json:"fixes"`
	// Withheld are the fixes that are not offered: they could make the loads fit, but could also break the program.
	Withheld []WithheldFix `json:"withheld_fixes,omitempty"`
	// RunTimeUnknowns is set if the verdict is Fits, but depends on something that the files do not show.
	RunTimeUnknowns *RunTimeUnknowns `json:"unseen,omitempty"`
	// LocalExec has the local-exec code of each arm64 library that has any.
	LocalExec []Access `json:"local_exec,omitempty"`
	// Environment has the inherited settings that the prediction uses, as NAME=VALUE.
	Environment []string `json:"environment,omitempty"`

	Libc    *Libc   `json:"libc"`
	Surplus Surplus `json:"reserve"`
	// Loads are in the order of loading. If one fails, it is the last in the list.
	Loads []Load `json:"loads"`

	// Scenario has the user's paths translated to those that the loader receives.
	Scenario Scenario `json:"-"`
	process  *process
	// isPartial is set if a command that abilab traced may not have reached all its loads. The text then says "so far".
	isPartial bool
}

// RunTimeUnknowns lists behaviour that could change the verdict, and that the ELF files do not show. Only a run of the
// program can show it.
type RunTimeUnknowns struct {
	// DlopenCallers are the files that import dlopen or dlmopen.
	DlopenCallers []string `json:"loaders,omitempty"`
	// MovedBlocks are the libraries whose blocks move to static TLS, which fails if a thread has already used the block
	// as dynamic TLS.
	MovedBlocks []string `json:"moved_blocks,omitempty"`
	// Command is the abilab command that runs the program, and so shows its real loads and uses of TLS.
	Command string `json:"command"`
}

// Surplus describes glibc's static TLS surplus: the static TLS that is free after start-up.
type Surplus struct {
	Bytes int64 `json:"bytes"`
	// Optional is the part that TLSDESC may take. Rounding is the part that alignment added.
	Optional int64 `json:"optional_bytes"`
	Rounding int64 `json:"rounding_bytes"`
	MaxAlign int64 `json:"max_align"`
	// StartupBlocks are the blocks that are laid out before the surplus is added, and so use none of it.
	StartupBlocks []Block `json:"outside"`
}

// Load is a Step, the loading of an auditor, or the program's start-up.
type Load struct {
	Kind         LoadKind      `json:"kind"`
	Name         string        `json:"name"`
	StaticBlocks []StaticBlock `json:"charges"`
	// Dynamic are the newly loaded blocks that use dynamic TLS, and so none of the surplus.
	Dynamic   []Block `json:"dynamic"`
	FreeBytes int64   `json:"free_bytes"`
	// Unloaded are the blocks of the surplus whose libraries a dlclose unloads. ReclaimedBytes is the space that the
	// dlclose returns to the surplus.
	Unloaded       []Block `json:"unloaded,omitempty"`
	ReclaimedBytes int64   `json:"reclaimed_bytes,omitempty"`
}

// Block is a library's TLS segment.
type Block struct {
	Library string `json:"library"`
	Bytes   int64  `json:"bytes"`
	Align   int64  `json:"align"`
}

// StaticBlock is a block that goes into the surplus, and the relocation that puts it there. ForcedBy is the library
// that has the relocation.
type StaticBlock struct {
	Block
	// Cost is the block's size plus its alignment padding.
	Cost     int64         `json:"cost_bytes"`
	Model    elffile.Model `json:"model"`
	ForcedBy string        `json:"forced_by"`
	Variable string        `json:"variable,omitempty"`
}

// Failure is the first load that is refused.
type Failure struct {
	Load string `json:"load"`
	// LibraryInError is the library that the loader's message names: the one that defines the variable.
	LibraryInError string `json:"named"`
	Cause          Cause  `json:"cause"`
	StaticBlock
	// Accesses are the first few relocations that force the block into static TLS.
	Accesses []Access `json:"accesses"`
	// Largest are the largest variables of the block.
	Largest []elffile.Variable `json:"largest_variables"`
	// UsedBy are the blocks that are still in the surplus, the largest first, each with its padding. LostBytes is the
	// space of unloaded libraries that dlclose did not give back.
	UsedBy    []Block `json:"used_by,omitempty"`
	LostBytes int64   `json:"lost_bytes,omitempty"`
	// FirstUse says what used the block as dynamic TLS, if that is the cause.
	FirstUse string `json:"first_use,omitempty"`
	// WhyNoTunable says why no value of glibc.rtld.optional_static_tls helps. It is empty if some value does help.
	WhyNoTunable string `json:"no_tunable,omitempty"`
	// FitsIf is set if every load would fit, without a fix, on a kernel whose rseq area has a different size. It
	// describes that kernel.
	FitsIf string `json:"fits_if,omitempty"`
}

// Access is an initial-exec relocation, and the instructions that use it.
type Access struct {
	Library   string         `json:"library"`
	Variable  string         `json:"variable,omitempty"`
	Sites     []elffile.Site `json:"sites"`
	SiteCount int            `json:"site_count"`
}

// Risk is a condition that would make a load fail. The ELF files do not show whether the condition holds at run time.
// Definer is the library whose TLS block the loader would refuse.
type Risk struct {
	Definer string `json:"definer"`
	FailsIf string `json:"fails_if"`
	// Remedy is a fix to apply if the condition holds. It is empty if none is known.
	Remedy string `json:"cure,omitempty"`
}

// FixKind says what a fix changes.
type FixKind string

// The kinds of fix.
const (
	Tune    FixKind = "tunable" // set glibc.rtld.optional_static_tls
	Preload FixKind = "preload" // set LD_PRELOAD
	Reorder FixKind = "order"   // change the order of the dlopen calls
	Rebuild FixKind = "rebuild" // rebuild a library with another TLS access model
	Shrink  FixKind = "shrink"  // reduce the size or the alignment of a library's TLS
)

// Fix is a change with which every load is predicted to fit.
type Fix struct {
	Kind   FixKind `json:"kind"`
	Advice string  `json:"advice"`
	// Risks are the conditions under which a load fails even with this fix.
	Risks []Risk `json:"risks"`
	// Caution is a side effect of the fix that some programs do not tolerate.
	Caution string `json:"caution,omitempty"`
	// Scenario is the prediction's scenario with the fix applied.
	Scenario Scenario `json:"-"`

	// oneProgramAdvice is set if the preload could break another program that a traced command starts. It says to set
	// LD_PRELOAD only for the program that fails.
	oneProgramAdvice string
}

// WithheldFix says why a kind of fix is not offered.
type WithheldFix struct {
	Kind   FixKind `json:"kind"`
	Reason string  `json:"reason"`
}
