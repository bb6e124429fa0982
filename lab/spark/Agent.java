package lab;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Takes the JMX exporter's PORT:FILE argument and, like it, stops the JVM if the file is missing. */
public final class Agent {
  public static void premain(String argument) throws IOException {
    String[] portAndFile = argument.split(":", 2);
    long size = Files.size(Path.of(portAndFile[1]));
    System.out.println("lab.Agent got port " + portAndFile[0] + " and " + size + " bytes of configuration");
  }
}
