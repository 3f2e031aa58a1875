package statictls

import (
	"github.com/abilab-dev/abilab/harness/internal/elffile"
)

// Verdict says whether every load succeeds.
type Verdict string

// The verdicts.
const (
	Fits  Verdict = "fits"
	Fails Verdict = "fails"
)

// Cause is why the loader refuses a block.
type Cause string

// The causes. Unsupported is musl's, which has no reserve.
const (
	Space       Cause = "space"
	Alignment   Cause = "alignment"
	Unsupported Cause = "unsupported"
)

// LoadKind says how libraries come to be loaded.
type LoadKind string

// The kinds.
const (
	AsAuditor LoadKind = "audit"
	AtStartUp LoadKind = "start-up"
	ByDlopen  LoadKind = "dlopen"
)

// Prediction is what the loader will do. It assumes that the program touches no dlopened TLS between loads.
type Prediction struct {
	Verdict Verdict `json:"verdict"`
	// FreeBytes are left of the reserve after the last load, or at the moment when one is refused.
	FreeBytes int64    `json:"free_bytes"`
	Failure   *Failure `json:"failure,omitempty"`
	Risks     []Risk   `json:"risks"`
	Fixes     []Fix    `json:"fixes"`

	Libc    *Libc   `json:"libc"`
	Reserve Reserve `json:"reserve"`
	// Loads end with the one that fails.
	Loads []Load `json:"loads"`

	// Scenario has the names that the loader is really given.
	Scenario Scenario `json:"-"`
}

// Reserve is what is free once static TLS has been laid out.
type Reserve struct {
	Bytes int64 `json:"bytes"`
	// Optional is the part that TLSDESC may take, and Rounding what alignment added to the whole.
	Optional int64 `json:"optional_bytes"`
	Rounding int64 `json:"rounding_bytes"`
	MaxAlign int64 `json:"max_align"`
	// Outside are the blocks that were there by then, and take none of it.
	Outside []Block `json:"outside"`
}

// Load is a call of dlopen, or what goes before.
type Load struct {
	Kind    LoadKind `json:"kind"`
	Name    string   `json:"name"`
	Charges []Charge `json:"charges"`
	// Dynamic are the blocks that it brought and that stay out of the reserve.
	Dynamic   []Block `json:"dynamic"`
	FreeBytes int64   `json:"free_bytes"`
}

// Block is a library's TLS.
type Block struct {
	Library string `json:"library"`
	Bytes   int64  `json:"bytes"`
	Align   int64  `json:"align"`
}

// Charge is a block that goes into the reserve, and the relocation that puts it there.
type Charge struct {
	Block
	// Cost includes the padding.
	Cost     int64         `json:"cost_bytes"`
	Model    elffile.Model `json:"model"`
	ForcedBy string        `json:"forced_by"`
	Variable string        `json:"variable,omitempty"`
}

// Failure is the first load that is refused.
type Failure struct {
	Load string `json:"load"`
	// Named is the library that the loader's message names: the one that defines the variable.
	Named string `json:"named"`
	Cause Cause  `json:"cause"`
	Charge
	// Accesses are the first few that each would force the block in by itself.
	Accesses []Access `json:"accesses"`
	// Largest are the largest variables of the block.
	Largest []elffile.Variable `json:"largest_variables"`
	// NoTunable says why no value of the tunable helps, if none does.
	NoTunable string `json:"no_tunable,omitempty"`
	// FitsIf says on what other kernel every load fits as it is, if there is one.
	FitsIf string `json:"fits_if,omitempty"`
}

// Access is an initial-exec relocation, and the code that it serves.
type Access struct {
	Library   string         `json:"library"`
	Variable  string         `json:"variable,omitempty"`
	Sites     []elffile.Site `json:"sites"`
	SiteCount int            `json:"site_count"`
}

// Risk is a way for a load to fail that the files do not settle.
type Risk struct {
	Definer string `json:"definer"`
	FailsIf string `json:"fails_if"`
}

// FixKind says what a fix changes.
type FixKind string

// The kinds.
const (
	Tune    FixKind = "tunable"
	Preload FixKind = "preload"
	Reorder FixKind = "order"
	Rebuild FixKind = "rebuild"
	Shrink  FixKind = "shrink"
)

// Fix is a change with which every load fits in the model.
type Fix struct {
	Kind   FixKind `json:"kind"`
	Advice string  `json:"advice"`
	// Risks are the ways in which a load can fail in spite of it.
	Risks []Risk `json:"risks"`
	// Scenario is the prediction's own, with the change made.
	Scenario Scenario `json:"-"`
}
