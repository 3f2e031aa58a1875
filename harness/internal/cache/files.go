package cache

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// HashFile returns the SHA-256 of a file, in hexadecimal.
func HashFile(path string) (string, error) {
	hash := sha256.New()
	if err := CopyTo(hash, path); err != nil {
		return "", err
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

// Import copies a user's files into an entry whose key is a hash of their names and content. files maps each name to
// its path on the host. editCopies, if set, is called after the copying.
func (c *Cache) Import(
	ctx context.Context, files map[string]string, editCopies func(dir string) error,
) (dir, key string, err error) {
	names := slices.Sorted(maps.Keys(files))
	hashes := make([]string, len(names))
	for i, name := range names {
		if hashes[i], err = HashFile(files[name]); err != nil {
			return "", "", err
		}
	}

	key = Key(slices.Concat(names, hashes)...)
	dir, err = c.Dir(ctx, Builds, key, func(dir string) error {
		for i, name := range names {
			if err := copyFile(filepath.Join(dir, name), files[name], hashes[i]); err != nil {
				return err
			}
		}
		if editCopies == nil {
			return nil
		}
		return editCopies(dir)
	})
	return dir, key, err
}

func copyFile(dst, src, hash string) error {
	content, err := os.ReadFile(src)
	if err != nil {
		return err
	}
	if fmt.Sprintf("%x", sha256.Sum256(content)) != hash {
		return fmt.Errorf("%s changed while it was being read", src)
	}
	return errors.Join(os.MkdirAll(filepath.Dir(dst), 0o755), os.WriteFile(dst, content, 0o644))
}

// WriteJSON saves value in a file.
func WriteJSON[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}

// ReadJSON returns the value that WriteJSON saved.
func ReadJSON[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

// CopyTo writes the content of a file to w.
func CopyTo(w io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	_, err = io.Copy(w, file)
	return err
}
