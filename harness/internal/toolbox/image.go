package toolbox

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/moby/client"

	"github.com/abilab-dev/abilab/harness/internal/cache"
)

// The localhost/ prefix stops Docker from pulling a missing image from a public registry.
const imageRepository = "localhost/abilab-toolbox"

// imageName includes a hash of the cache's path, so that pruning one cache does not remove another cache's images.
func imageName(cacheRoot, key string) string {
	return fmt.Sprintf("%s:%.8s-%s", imageRepository, cache.Key(cacheRoot), key)
}

// importImage imports the toolbox as a Docker image, unless the daemon already has it. It returns the image's name.
func importImage(ctx context.Context, docker client.APIClient, box Toolbox, c *cache.Cache) (string, error) {
	name := imageName(c.Root(), box.Key)
	unlock, err := c.Lock(ctx, "image-"+box.Key)
	if err != nil {
		return "", err
	}
	defer unlock()

	if _, err := docker.ImageInspect(ctx, name); err == nil {
		return name, nil
	}

	tarball, pipeWriter := io.Pipe()
	defer tarball.Close()
	go func() {
		writer := tar.NewWriter(pipeWriter)
		err := fs.WalkDir(os.DirFS(box.Dir), ".", func(name string, _ fs.DirEntry, err error) error {
			return cmp.Or(err, addToImage(writer, box.Dir, name))
		})
		pipeWriter.CloseWithError(cmp.Or(err, writer.Close()))
	}()

	response, err := docker.ImageImport(ctx,
		client.ImageImportSource{Source: tarball, SourceName: "-"}, name, client.ImageImportOptions{})
	if err != nil {
		return "", fmt.Errorf("importing the toolbox: %w", err)
	}
	defer response.Close()

	// The daemon reports a failed import in the body of a successful response.
	body, _ := io.ReadAll(response)
	if _, err := docker.ImageInspect(ctx, name); err != nil {
		return "", fmt.Errorf("importing the toolbox: %w: %s", err, body)
	}
	return name, nil
}

// addToImage adds one file below the folder root to the image. It makes the file owned by UID 0 and readable by
// everyone, because the user's ID may not exist in a rootless daemon's namespace, or may differ from the ID that the
// container runs as.
func addToImage(writer *tar.Writer, root, name string) error {
	path := filepath.Join(root, name)
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}

	link, _ := os.Readlink(path) // empty unless it is a symbolic link
	header, err := tar.FileInfoHeader(info, link)
	if err != nil {
		return err
	}

	header.Name, header.Uid, header.Gid, header.Uname, header.Gname = name, 0, 0, "", ""
	ownerReadExecute := header.Mode & 0o500
	header.Mode |= ownerReadExecute>>3 | ownerReadExecute>>6
	if err := writer.WriteHeader(header); err != nil || !info.Mode().IsRegular() {
		return err
	}
	return cache.CopyTo(writer, path)
}

// PruneImages removes the images of toolboxes that are no longer in the cache, and returns how many it removed. It does
// nothing if Docker is not available.
func PruneImages(ctx context.Context, cacheRoot string) (removed int, err error) {
	docker, connectErr := connectDocker(ctx)
	if connectErr != nil {
		return 0, nil
	}
	defer docker.Close()

	images, err := docker.ImageList(ctx,
		client.ImageListOptions{Filters: client.Filters{}.Add("reference", imageRepository)})
	if err != nil {
		return 0, err
	}

	for _, image := range images.Items {
		for _, name := range image.RepoTags {
			key, fromThisCache := strings.CutPrefix(name, imageName(cacheRoot, ""))
			if !fromThisCache || cache.Has(cacheRoot, cache.Trees, key) {
				continue
			}
			if _, err := docker.ImageRemove(ctx, name, client.ImageRemoveOptions{}); err != nil {
				return removed, err
			}
			removed++
		}
	}
	return removed, nil
}
