package devices

import "github.com/abilab-dev/abilab/harness/ioctl"

var (
	bochsDisplay = list("-device bochs-display,romfile=,vgamem=4194304,xres=640,yres=480")
	bochsModules = list("bochs|bochs-drm")
)

var display = []ioctl.Device{
	{
		Name: "drm",
		Headers: headers(exceptUnimplemented(header("drm/drm.h"),
			"*_IRQ_BUSID *_SET_UNIQUE *_MAP *_MODESET_CTL *_CONTROL *_BUFS *_CTX",
			"*_DMA *_LOCK *_UNLOCK *_AGP_* *_SG_*")),
		Setup: setup("drm"), Needs: list("CONFIG_DRM_BOCHS"), Modules: bochsModules, QEMU: bochsDisplay,
		Sources: list("drivers/gpu/drm/drm_ioc32.c drivers/gpu/drm/drm_ioctl.c"),
	},
	{
		// The bus id of a PCI device is as long as struct drm_unique, and so looks like an unconverted sizeof.
		Name:    "vgem",
		Headers: headers(header("drm/vgem_drm.h", "DRM_IOCTL_VGEM_*"), header("drm/drm.h", "DRM_IOCTL_GET_UNIQUE")),
		Setup:   setup("vgem"), Needs: list("CONFIG_DRM_VGEM"), Modules: list("vgem"),
		Sources: list("drivers/gpu/drm/vgem/"),
	},
	{
		Name: "framebuffer",
		Headers: headers(exceptUnimplemented(header("linux/fb.h"),
			"*_CURSOR *_VBLANK *_ALLOC *_FREE *_GLYPH *_HWCINFO *_MODEINFO *_DISPINFO")),
		Node: "/dev/fb0", Setup: setup("framebuffer"),
		// Older kernels have /dev/fb0 without CONFIG_FB_DEVICE. Those up to 6.3 are accepted by CONFIG_FB_CMDLINE.
		Needs:   list("CONFIG_DRM_BOCHS CONFIG_DRM_FBDEV_EMULATION CONFIG_FB CONFIG_FB_DEVICE|CONFIG_FB_CMDLINE"),
		Modules: bochsModules, QEMU: bochsDisplay,
		Sources: list("drivers/video/fbdev/core/fb_chrdev.c drivers/video/fbdev/core/fbmem.c"),
	},
	{
		Name: "dma-buf", Headers: headers(header("linux/dma-buf.h")),
		Setup: setup("dma_buf"), Needs: list("CONFIG_DRM_VGEM"), Modules: list("vgem"),
		Sources: list("drivers/dma-buf/dma-buf.c"),
	},
	{
		Name: "sync-file", Headers: headers(header("linux/sync_file.h")),
		Setup: setup("sync_file"), Needs: list("CONFIG_DRM_VGEM"), Modules: list("vgem"), MinKernel: "6.0",
		Sources: list("drivers/dma-buf/sync_file.c"),
	},
	{
		Name: "udmabuf", Headers: headers(header("linux/udmabuf.h")),
		Node: "/dev/udmabuf", Setup: setup("udmabuf"), Needs: list("CONFIG_UDMABUF"),
		Sources: list("drivers/dma-buf/udmabuf.c"),
	},
	{
		Name: "dma-heap", Headers: headers(header("linux/dma-heap.h")),
		Node: "/dev/dma_heap/system", Needs: list("CONFIG_DMABUF_HEAPS_SYSTEM"), Modules: list("system_heap"),
		Sources: list("drivers/dma-buf/dma-heap.c"),
	},
}
