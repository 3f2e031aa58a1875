import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;

/** Loads a library as JNI wrappers do: from a temporary copy, which is then deleted. */
public class Extract {
    public static void main(String[] args) throws Exception {
        Path copy = Files.createTempFile("native", ".so");
        try {
            Files.copy(Path.of(args[0]), copy, StandardCopyOption.REPLACE_EXISTING);
            System.load(copy.toString());
        } finally {
            Files.delete(copy);
        }
    }
}
